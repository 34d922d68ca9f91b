"""A run: its folder and log, and an ordered map of jobs over workers."""
