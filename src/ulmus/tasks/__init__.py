"""A task: finding what the user named, reading its seeds, and calling its scorer."""
