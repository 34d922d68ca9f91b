"""Stands in for OpenEvolve, whose other modules are found too if it is installed."""

import pkgutil

__path__ = pkgutil.extend_path(__path__, __name__)
