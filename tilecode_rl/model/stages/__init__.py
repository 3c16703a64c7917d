"""Stages of inputs, which come before the weights. The class `Name` lives in `name.py`."""
