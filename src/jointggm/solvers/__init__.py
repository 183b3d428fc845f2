"""The engines. They take arrays and return arrays."""
