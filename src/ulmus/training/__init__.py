"""Making a model a better operator: data sets of diffs, fine-tuning, and learning during a run."""
