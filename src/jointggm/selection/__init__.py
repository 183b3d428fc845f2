"""Choosing penalties, and resampling a fit, for any estimator that describes itself as a `Family`."""
