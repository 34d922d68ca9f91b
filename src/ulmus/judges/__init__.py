"""Models as parts of a scorer: judges, classifiers and embedders."""
