"""The tilecode-rl command: parse, call, print."""
