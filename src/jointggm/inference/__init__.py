"""Tests of which partial correlations differ between groups."""
