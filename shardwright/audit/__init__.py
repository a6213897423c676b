"""The plain functions of `shardwright audit` and `shardwright show`, which look at a published version."""
