"""The whole job on small built-in data."""
