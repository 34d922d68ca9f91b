"""MAP-Elites runs: starting, resuming and reading one. `llm_poet` does the same for POET."""
