"""Compiled environments: a user's own, and replicas of Gymnasium's classic control."""
