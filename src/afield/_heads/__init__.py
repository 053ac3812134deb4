"""Heads: plain functions from arrays of features to a linear classifier."""
