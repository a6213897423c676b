"""What a record holds beside its image: the tasks, and the kinds of feature that they store."""
