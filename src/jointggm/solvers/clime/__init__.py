"""CLIME, SIMULE and differential CLIME, as operators for the simplex method."""
