"""MAP-Elites runs: starting, resuming and reading one. `api/poet` does the same for POET."""
