"""Heads: from sums to an action or a value. The class `Name` lives in `name.py`."""
