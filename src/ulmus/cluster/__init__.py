"""Work on other machines, through Ray. Nothing here knows what the work is, and Ray loads on first use."""
