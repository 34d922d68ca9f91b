"""What Python users call: `evolve`, `Search` and `open_run`."""
