"""The report, and what it shares with the figures: the layout and the findings in words."""
