"""How a learner chooses its actions, one policy a file."""
