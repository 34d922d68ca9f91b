"""The paper's evaluation of a finished run: its agents against PPO that trains on each terrain alone."""
