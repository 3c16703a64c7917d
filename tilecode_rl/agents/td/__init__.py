"""The textbook's TD methods (Sutton and Barto, 2018)."""
