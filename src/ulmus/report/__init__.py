"""What people see of a run: its progress, its pictures and its page."""
