"""Stands in for the part of ShinkaEvolve that evaluators use, unless ShinkaEvolve is installed."""

from ulmus_installed import prefer_installed  # type: ignore[import-not-found]

prefer_installed(__name__)
