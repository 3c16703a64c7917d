"""`solve`: the best agent that a budget allows, on a task that nobody has tuned for."""
