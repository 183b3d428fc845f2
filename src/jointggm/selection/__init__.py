"""Choosing the penalties of a model, and resampling its fit."""
