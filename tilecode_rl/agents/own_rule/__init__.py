"""An update rule that a user writes as plain functions."""
