"""Backbones, the network around them, and the saved model."""
