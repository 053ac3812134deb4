"""Any number of tags on an image."""
