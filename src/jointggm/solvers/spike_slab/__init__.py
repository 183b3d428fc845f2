"""The posterior of K networks under a spike-and-slab prior that is learned from the data. See docs/spike-slab.md."""

from jointggm.solvers.spike_slab.posterior import Convergence, LearnedPrior, Posterior
from jointggm.solvers.spike_slab.precision import MeanPrecision
from jointggm.solvers.spike_slab.sampler import QUICK, Budget, sample_posterior

__all__ = ["QUICK", "Budget", "Convergence", "LearnedPrior", "MeanPrecision", "Posterior", "sample_posterior"]
