"""Simulators. They take plain numbers and know nothing of programs or search."""
