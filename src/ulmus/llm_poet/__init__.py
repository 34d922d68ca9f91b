"""POET runs: their settings, their models, running and reading one, and the paper's evaluation."""
