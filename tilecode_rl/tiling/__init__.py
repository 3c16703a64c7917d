"""From a point, or a Gymnasium observation, to its tiles."""
