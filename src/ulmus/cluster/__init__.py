"""Runs functions on other machines through Ray, which is imported on first use."""
