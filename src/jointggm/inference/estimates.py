"""Each group's estimates and their variances, for the data as they are or under a permutation of the design."""

import numpy as np
from scipy.special import chdtri

from jointggm.arrays import Floats, Ints
from jointggm.correlations.ranks import Ranking
from jointggm.data.covariates import basis_of, regress_out
from jointggm.data.dependence import serial_inflation
from jointggm.data.design import Design
from jointggm.data.summary import Summary
from jointggm.data.units import Units
from jointggm.errors import InputError
from jointggm.inference.partial import (
    conditioning_sets,
    covariance,
    fisher_z,
    impute,
    regress,
    residual_map,
    residuals_of,
    variances_of,
    with_pairs,
)
from jointggm.results.pair_tests import Estimates, heterogeneity
from jointggm.runtime.threads import Team

_BEYOND_DOUBT = 1e-5  # Sets change only if the groups surely differ. By chance, it would raise false alarms.
_EXACT_RANKS = 150  # From so many rows on, ranking adds next to no noise.


def pooled_rows(design: Design, summary: Summary, seed: int) -> Floats:
    """All groups' standardised rows in the design's order, for the variables that all measure, with no gaps."""
    places = np.argsort(np.concatenate(design.members))
    kept = summary.measured.all(axis=0)
    groups = summary.rows or []
    rows = np.ascontiguousarray(np.vstack(groups)[places][:, kept])
    seen = [summary.seen(k) for k in range(len(groups))]
    if not (observed := np.vstack(seen)[places][:, kept]).all():
        impute(rows, observed, np.random.default_rng(seed))
    return rows


class RowEstimates:
    """Each group's partial correlations, with variances from the fourth moments of its residuals.

    A permuted group goes through what an observed one did, and so loses as much to ranks and covariates.
    """

    def __init__(self, rows: Floats, design: Design, summary: Summary, units: Units, is_ranked: bool) -> None:
        self._rows = rows
        self._units = units
        self._covariates = design.covariates
        self._is_ranked = is_ranked
        self._upper = np.triu(np.ones((rows.shape[1],) * 2, dtype=bool), 1)
        self._sets = conditioning_sets(covariance(rows), summary.n_effective.sum(), summary.n_effective.min())
        if self._add_clear_differences():  # They may have hidden others.
            self._add_clear_differences()

    def __call__(self, rng: np.random.Generator | None) -> Estimates:
        codes = self._units.codes if rng is None else self._units.shuffled_codes(rng)
        groups = [self._group(np.flatnonzero(codes == k), rng is not None) for k in range(self._units.n_groups)]
        return Estimates(*(np.array(part) for part in zip(*groups, strict=True)))

    def _add_clear_differences(self) -> bool:
        """An edge whose sign differs cancels in the pooled rows. Each variable's clearest such pair joins its set."""
        if self._sets is None:
            return False
        statistics = np.zeros(self._upper.shape)
        statistics[self._upper] = heterogeneity(self(None))
        statistics += statistics.T
        strict, lenient = chdtri(self._units.n_groups - 1, np.array([_BEYOND_DOUBT, 0.05]) / self._upper.sum())
        clear = np.flatnonzero((statistics.max(axis=1) > lenient) & (statistics.max() > strict))
        self._sets = with_pairs(self._sets, np.column_stack([clear, statistics.argmax(axis=1)[clear]]))
        return len(clear) > 0

    def _group(self, members: Ints, is_permuted: bool) -> tuple[Floats, Floats]:
        rows = self._rows.take(members, axis=0)
        count = float(len(members))
        if is_permuted and self._is_ranked and count < _EXACT_RANKS:
            rows = Ranking.of(rows).normal_scores()
        if self._covariates is not None:
            rows -= rows.mean(axis=0)
            count -= regress_out(rows, None, self._covariates.take(members))
        if self._units.kind == "blocks":
            count /= serial_inflation(rows - rows.mean(axis=0), np.zeros(1, dtype=np.int64))
        to_residuals, sizes, residuals = regress(rows, self._sets)
        values, raw = fisher_z(residuals, to_residuals)
        return values, variances_of(residuals, raw, sizes, count)


class SubjectEstimates:
    """The mean of the subjects' own partial correlations, with variances from how the subjects differ.

    Pairing and the subjects' covariates are terms of a linear model, permuted as by Freedman and Lane (1983).
    """

    def __init__(self, rows: Floats, design: Design, summary: Summary, units: Units, team: Team) -> None:
        self.units = units
        self.n_groups = units.n_groups
        pooled = covariance(rows)
        total = summary.n_effective.sum()
        sets = conditioning_sets(pooled, total, total / len(units.cells))
        to_residuals, _ = residual_map(pooled[None], sets)

        def estimate(own: Floats) -> Floats:
            return fisher_z(residuals_of((own - own.mean(axis=0)).T, to_residuals, sets), to_residuals)[0]

        series = np.split(np.argsort(units.cell_of_row, kind="stable"), np.cumsum(np.bincount(units.cell_of_row))[:-1])
        values = np.array(team.map(lambda own: estimate(rows[own]), series))
        owners, groups = np.divmod(units.cells, self.n_groups)
        terms = [np.equal.outer(owners, np.flatnonzero(np.bincount(owners) > 1)).astype(float)]
        if design.covariates is not None:
            terms.append(design.covariates.means_by(units.cell_of_row).columns)
        nuisance = basis_of(np.hstack(terms))
        self._members = np.equal.outer(np.arange(self.n_groups), groups).astype(float)
        self._model = basis_of(np.hstack([nuisance, self._members.T]))
        if self._model.shape[1] < nuisance.shape[1] + self.n_groups - 1:
            raise InputError(
                "The `covariates` tell the groups apart by themselves, so no difference can be put down to the groups."
            )
        if self._model.shape[1] + 1 >= len(groups):
            raise InputError("There are too few subjects for these groups and `covariates`.")
        contrasts = self._members.T - self._members.mean(axis=1)
        self._effects = np.linalg.pinv(contrasts - nuisance @ (nuisance.T @ contrasts), rcond=1e-8)
        self._effects -= self._members.mean(axis=1) @ self._effects
        self._mean = values.mean(axis=0)
        self._residuals = values - self._mean - nuisance @ (nuisance.T @ values)

    def __call__(self, rng: np.random.Generator | None) -> Estimates:
        values = self._residuals if rng is None else self._residuals[self.units.shuffle(rng)]
        squares = (values - self._model @ (self._model.T @ values)) ** 2
        squares *= (len(values) - self.n_groups) / (len(values) - 1 - self._model.shape[1])  # Pairs and covariates.
        counts = self._members.sum(axis=1)[:, None]
        # One subject's worth of the pooled variance steadies that of a small group.
        variances = (self._members @ squares + squares.mean(axis=0)) / counts**2
        return Estimates(self._mean + self._effects @ values, variances + 1e-12)
