"""Q-learning from a buffer of experience, on tiles that are fitted to it."""
