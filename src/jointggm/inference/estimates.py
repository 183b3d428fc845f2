"""Each group's estimates and their variances, for the data as they are or under a permutation of the design."""

from typing import NamedTuple

import numpy as np

from jointggm.arrays import Bools, Floats, Ints
from jointggm.correlations.pairwise import pair_counts
from jointggm.data.covariates import basis_of
from jointggm.data.sample import Sample
from jointggm.data.summary import Summary
from jointggm.data.units import Units
from jointggm.errors import InputError
from jointggm.inference.partial import conditioning_sets, covariance, fisher_z, residual_map
from jointggm.runtime.threads import Team


class Estimates(NamedTuple):
    """Of shape (K, n_pairs), on Fisher's scale. The permutations calibrate any factor that all variances share."""

    values: Floats
    variances: Floats


class _Pooled:
    """All groups' standardised rows, in the sample's order."""

    def __init__(self, sample: Sample, summary: Summary, units: Units) -> None:
        self.units, self.n_groups = units, len(summary.n_samples)
        places, kept = np.argsort(np.concatenate(sample.members())), summary.measured.all(axis=0)
        self.rows = np.ascontiguousarray(np.vstack(summary.rows or [])[places][:, kept])
        seen = [
            np.ones(rows.shape, bool) if own is None else own
            for rows, own in zip(summary.rows or [], summary.observed, strict=True)
        ]
        observed = np.vstack(seen)[places][:, kept]
        self.observed: Bools | None = None if observed.all() else observed

    def part(self, chosen: Ints) -> tuple[Floats, Bools | None]:
        return self.rows.take(chosen, axis=0), None if self.observed is None else self.observed.take(chosen, axis=0)


class RowEstimates(_Pooled):
    """Each group's partial correlations, with variances from the fourth moments of its residuals."""

    def __init__(self, sample: Sample, summary: Summary, units: Units) -> None:
        super().__init__(sample, summary, units)
        sizes = summary.n_effective
        self._sets = conditioning_sets(covariance(self.rows, self.observed), sizes.sum(), sizes.min())
        self._upper = np.triu(np.ones((self.rows.shape[1],) * 2, dtype=bool), 1)

    def __call__(self, rng: np.random.Generator | None) -> Estimates:
        codes = self.units.codes if rng is None else self.units.shuffled_codes(rng)
        values, variances = zip(
            *(self._group(*self.part(np.flatnonzero(codes == k))) for k in range(self.n_groups)), strict=True
        )
        return Estimates(np.array(values), np.array(variances))

    def _group(self, rows: Floats, observed: Bools | None) -> tuple[Floats, Floats]:
        matrix = covariance(rows, observed)
        to_residuals, sizes = residual_map(matrix, self._sets)
        values, raw = fisher_z(matrix, to_residuals)
        squares = np.square(to_residuals @ rows.T, dtype=np.float32)
        squares /= squares.mean(axis=1, keepdims=True) + 1e-30
        tails = (squares @ squares.T)[self._upper] / (len(rows) * (1.0 + 2.0 * raw**2))  # 1 for Gaussian rows.
        # Each pair keeps only as much of its own figure as stands out from the noise in such figures.
        usual = tails.mean() + 1e-9
        trust = max(1.0 - 8.0 * usual**2 / len(rows) / max(tails.var(), 1e-300), 0.0)
        counts = len(rows) if observed is None else pair_counts(observed)
        freedom = (counts - 2.0 - 0.5 * np.add.outer(sizes, sizes))[self._upper]
        return values, np.maximum(usual + trust * (tails - usual), 0.25 * usual) / np.maximum(freedom, 1e-3)


class SubjectEstimates(_Pooled):
    """The mean of the subjects' own partial correlations, with variances from how the subjects differ.

    Pairing and the subjects' covariates are terms of a linear model, permuted as by Freedman and Lane (1983).
    """

    def __init__(self, sample: Sample, summary: Summary, units: Units, team: Team) -> None:
        super().__init__(sample, summary, units)
        pooled, total = covariance(self.rows, self.observed), summary.n_effective.sum()
        to_residuals, _ = residual_map(pooled, conditioning_sets(pooled, total, total / len(units.cells)))
        series = np.split(np.argsort(units.cell_of_row, kind="stable"), np.cumsum(np.bincount(units.cell_of_row))[:-1])
        values = np.array(team.map(lambda rows: fisher_z(covariance(*self.part(rows)), to_residuals)[0], series))
        owners, groups = np.divmod(units.cells, self.n_groups)
        terms = [np.equal.outer(owners, np.flatnonzero(np.bincount(owners) > 1)).astype(float)]
        terms += (
            []
            if sample.covariates is None
            else [np.array([sample.covariates[rows].mean(axis=0) for rows in series]).round(9)]
        )
        nuisance, self._members = (
            basis_of(np.hstack(terms)),
            np.equal.outer(np.arange(self.n_groups), groups).astype(float),
        )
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
        squares, counts = (values - self._model @ (self._model.T @ values)) ** 2, self._members.sum(axis=1)[:, None]
        # One subject's worth of the pooled variance steadies that of a small group.
        variances = (self._members @ squares + squares.mean(axis=0)) / counts**2
        return Estimates(self._mean + self._effects @ values, variances + 1e-12)
