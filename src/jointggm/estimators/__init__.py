"""The scikit-learn classes: parameters, docstrings and attributes. The work is done in `jointggm.analysis`."""
