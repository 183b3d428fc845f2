"""Correlation matrices from one group's rows, each pair from the rows that have both."""
