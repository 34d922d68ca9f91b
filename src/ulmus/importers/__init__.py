"""Runs the task folders of OpenEvolve and ShinkaEvolve unchanged, and translates their settings."""
