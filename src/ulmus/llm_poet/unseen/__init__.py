"""The test of generality: a run's final agents on terrains that it never had, beside plain PPO."""
