"""Seeing the model calls of a user's pipeline, so that they are logged, capped and shown to the writer."""
