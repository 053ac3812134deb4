"""From images to the features of a finished backbone, for training and prediction alike."""
