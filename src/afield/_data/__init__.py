"""From paths to records, and from records to batches."""
