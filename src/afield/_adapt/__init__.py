"""Carrying a saved classifier to a target, and teaching it there."""
