"""Following a run from another process, at a cost that does not grow with its length."""
