"""Supervised learning on tiles, as scikit-learn estimators."""
