"""Telling whether new images are like those that a saved classifier knows."""
