"""`ulmus serve`: this machine's sandbox, for runs on other machines."""
