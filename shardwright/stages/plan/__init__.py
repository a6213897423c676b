"""Plan: what the pure functions of planning/ need from storage, and the draft of the version."""
