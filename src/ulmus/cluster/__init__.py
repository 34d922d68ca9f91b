"""Processes on a Ray cluster that each hold an object, and are replaced when they are lost."""
