"""Coding agents' programs, called as plain models so that a subscription pays."""
