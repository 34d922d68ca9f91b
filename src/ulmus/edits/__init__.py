"""Reading and changing the text of genomes. Nothing here runs one."""
