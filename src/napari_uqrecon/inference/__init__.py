"""Model folders, devices and the predictor."""
