"""`ulmus serve`, an HTTP server that runs candidates in this machine's sandbox for runs on other machines."""
