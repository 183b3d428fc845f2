"""From what users pass in to the summary that estimators fit."""
