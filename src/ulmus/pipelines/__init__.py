"""`optimize`: the search for the prompts of a pipeline, judged on examples."""
