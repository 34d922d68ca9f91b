"""The back end that puts gVisor's kernel between a candidate and the machine's (OpenELM section 5.2)."""
