"""Loads the task that a user names, reads its seeds, and runs its scorer in threads, workers or a cluster."""
