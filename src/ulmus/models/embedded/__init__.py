"""The embedded engine: transformers loads the network, and a loop of our own decodes with it."""
