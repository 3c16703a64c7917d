"""Compare machine code with the real environment, and read its states back."""
