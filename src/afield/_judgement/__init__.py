"""How good a model is: its scores, its calibration and the label-free estimate."""
