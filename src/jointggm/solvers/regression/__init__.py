"""Regressions of each variable on all the others, from covariances alone."""
