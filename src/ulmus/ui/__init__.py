"""`ulmus ui`: a page for watching and steering runs, and the server behind it."""
