"""POET on a user's Gymnasium environment: its parameters, their generators, the learners and the films."""
