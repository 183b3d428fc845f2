"""Hidden factors, such as an unrecorded batch or the market: estimated, and then adjusted for like covariates."""

from typing import Any

import numpy as np
import scipy.linalg

from jointggm.arrays import Floats, Ints
from jointggm.data.covariates import Covariates
from jointggm.data.design import Factors, Sample
from jointggm.data.latent import best_readings, unit_noise
from jointggm.data.transforming import transform
from jointggm.errors import InputError
from jointggm.results.records import Decision

MOST_FACTORS = 50
_MOST_FOUND = 10
_GAP = 1.6  # Between two eigenvalues. Those of a sparse network lie closer together.
_LEAST_SHARE = 0.05  # Of the variance. A hub and its neighbours can account for less.
_LEAST_VARIANCE = 3.0  # In variables' worth. Among few variables, that share is no bar.
_N_ROUNDS = 30


def with_hidden_factors(sample: Sample, hidden: Any) -> Sample:
    """`hidden` is their number, or "auto"."""
    rows = _pooled_rows(sample)
    most = (min(rows.shape[1], int(sample.design.group_sizes.min())) - 1) // 2
    if hidden != "auto" and hidden > most:
        raise InputError(f"`hidden` is {hidden}, but these variables and rows can show at most {most} factors.")
    values, directions = _principal_components(rows, min(_MOST_FOUND, most) + 1 if hidden == "auto" else hidden)
    if hidden == "auto":
        hidden = _number_of_factors(values, rows.shape[1])
        evidence = f"Hidden factors that stand out from the network: {hidden}."
        sample = sample.with_decision(Decision("hidden", hidden, evidence))
    if not hidden:
        return sample
    factors, draws = _factor_analysis(rows, sample.design.members, directions[:, :hidden])
    known = sample.design.covariates or Covariates(np.empty((len(rows), 0)), np.zeros(len(rows), dtype=np.int64))
    share = np.sum(factors.loadings**2) / np.sum(rows**2) * len(rows)
    note = f"Adjusted for hidden factors, {hidden} in all, which account for {share:.0%} of the variance."
    covariates = known._replace(columns=np.hstack([known.columns, draws]))
    return sample.with_design(covariates=covariates, factors=factors).with_note(note)


def _pooled_rows(sample: Sample) -> Floats:
    """Normal scores within each group, after any covariates, so that no few cells make a factor."""
    rows = np.empty(sample.values.shape)
    for members in sample.design.members:
        rows[members] = transform(sample, members, is_ranked=True).rows
    return rows


def _principal_components(rows: Floats, count: int) -> tuple[Floats, Floats]:
    """The largest variances, and their directions."""
    is_wide = rows.shape[1] > len(rows)
    products = (rows @ rows.T if is_wide else rows.T @ rows) / len(rows)
    values, vectors = scipy.linalg.eigh(products, subset_by_index=[len(products) - count, len(products) - 1])
    values = np.maximum(values[::-1], 1e-12)
    vectors = vectors[:, ::-1]
    return values, rows.T @ vectors / np.sqrt(len(rows) * values) if is_wide else vectors


def _number_of_factors(values: Floats, size: int) -> int:
    """Up to the last wide gap in the spectrum."""
    stands_out = (values[:-1] > _GAP * values[1:]) & (values[:-1] > max(_LEAST_SHARE * size, _LEAST_VARIANCE))
    return int(np.flatnonzero(stands_out).max(initial=-1)) + 1


def _factor_analysis(rows: Floats, members: list[Ints], directions: Floats) -> tuple[Factors, Floats]:
    """Also returns a draw of each row's factors from their posterior.

    In units of each variable's own noise, the groups share the factors' directions, but not their strengths: a batch
    may be in one group alone. Adjusting for the posterior means would take noise out with them, and tie all together.
    """
    whitened = rows.copy()
    for _ in range(_N_ROUNDS):
        for own in members:
            signal = _signal_covariance(whitened[own] @ directions)
            whitened[own] = rows[own] * np.sqrt(1.0 + np.sum(directions @ signal * directions, axis=1))
        directions = np.linalg.qr(whitened.T @ (whitened @ directions))[0]
    readings = whitened @ best_readings(whitened, directions)
    scores = np.empty(readings.shape)
    draws = unit_noise(rows, directions.shape[1])
    for own in members:
        strengths, axes = np.linalg.eigh(_signal_covariance(readings[own]))
        shares = np.maximum(strengths, 0.0) / (1.0 + strengths)
        scores[own] = readings[own] @ (axes * shares) @ axes.T
        draws[own] = scores[own] + draws[own] @ (axes * np.sqrt(shares)) @ axes.T
    scores *= np.where(directions.sum(axis=0) < 0.0, -1.0, 1.0) / np.maximum(scores.std(axis=0), 1e-12)
    return Factors(scores, rows.T @ scores / len(rows)), draws


def _signal_covariance(readings: Floats) -> Floats:
    """What is left of their covariance without the noise, whose variance is 1 in every direction."""
    values, vectors = np.linalg.eigh(readings.T @ readings / len(readings))
    signal: Floats = (vectors * np.maximum(values - 1.0, 0.0)) @ vectors.T
    return signal
