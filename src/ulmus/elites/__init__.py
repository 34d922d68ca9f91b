"""MAP-Elites: `evolve` and `Search`, with their settings, their result and their view in the page."""
