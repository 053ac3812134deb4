"""What a model is for: its loss, its scores and its calibration."""
