"""What users call, and what joins the parts below into a run."""
