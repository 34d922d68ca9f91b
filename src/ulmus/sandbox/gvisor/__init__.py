"""The back end that runs generated code on gVisor's kernel, not the machine's (OpenELM section 5.2)."""
