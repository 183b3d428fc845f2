"""Simulated data with known truth, and scores for how much of it an estimate recovers."""

from jointggm.datasets.recovery import Recovery, recovery
from jointggm.datasets.simulation import Simulation, simulate

__all__ = ["Recovery", "Simulation", "recovery", "simulate"]
