"""Missing cells, by the likelihood. The observed cells of a variable need not be typical of it."""

from dataclasses import replace

import numpy as np

from jointggm.correlations import pairwise
from jointggm.correlations.likelihood import expectation_maximisation, without_thin_edges
from jointggm.data.transforming import GroupRows, Likelihood, pair_share

_ROWS_PER_VARIABLE = (2.0, 4.0)


def with_likelihood(group: GroupRows) -> GroupRows:
    """Centre and scale the rows by the estimated moments, and keep the correlations that go with them.

    The likelihood needs several rows for each variable. Its say grows from none at 2 to all at 4.
    """
    measured = group.measured
    n_pairs = pair_share(group) * len(group.rows)
    say = float(np.interp(n_pairs / max(measured.sum(), 1), _ROWS_PER_VARIABLE, (0.0, 1.0)))
    if group.observed is None or say == 0.0:
        return group
    observed = group.observed[:, measured]
    moments = expectation_maximisation(group.rows[:, measured], observed)
    shifts = np.zeros(len(measured))
    shifts[measured] = say * moments.means
    factors = np.ones(len(measured))
    factors[measured] = np.where(observed.all(axis=0), 1.0, moments.covariance.diagonal() ** (0.5 * say))

    covariance, n_thin = without_thin_edges(moments.covariance, pairwise.pair_counts(observed), n_pairs)
    spreads = np.sqrt(covariance.diagonal())
    correlations = np.eye(len(measured))
    correlations[np.ix_(measured, measured)] = covariance / np.outer(spreads, spreads)
    return replace(
        group,
        rows=(group.rows - shifts) / factors * (group.observed & measured),
        means=group.means + shifts * np.sqrt(group.variances),
        variances=group.variances * factors**2,
        likelihood=Likelihood(correlations, say, n_thin),
    )
