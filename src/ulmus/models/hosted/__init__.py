"""Models that answer from elsewhere: a service, a server on this machine, or the user's own function."""
