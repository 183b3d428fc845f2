"""The scikit-learn estimators. Each turns a summary of the data into a `Network`."""
