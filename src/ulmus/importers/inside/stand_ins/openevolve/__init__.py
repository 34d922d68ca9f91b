"""Stands in for the part of OpenEvolve that evaluators use, unless OpenEvolve is installed."""

from ulmus_installed import prefer_installed  # type: ignore[import-not-found]

prefer_installed(__name__)
