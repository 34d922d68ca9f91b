"""Data sets and fine-tunes, as files and folders."""
