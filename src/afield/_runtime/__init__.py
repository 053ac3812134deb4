"""Predicting from an exported file. Nothing here imports torch, which takes seconds."""
