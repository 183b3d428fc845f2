"""`compare`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jointggm import options
from jointggm.correlations.gram import Gram
from jointggm.data.correlating import FROM_ROWS, Correlations, gap_notes
from jointggm.data.describing import DesignOptions, describe
from jointggm.data.design import Sample
from jointggm.data.groups import plain_labels
from jointggm.data.preparation import Preparation, summarise, transform_groups
from jointggm.data.summary import Summary
from jointggm.data.transforming import pair_share
from jointggm.data.units import Units
from jointggm.errors import InputError, listing
from jointggm.inference.estimates import RowEstimates, SubjectEstimates, pooled_rows
from jointggm.inference.permutations import Estimator, permute
from jointggm.results.comparison import Comparison
from jointggm.results.records import Record
from jointggm.runtime import memory
from jointggm.runtime.runner import Runner
from jointggm.runtime.threads import Team

MAX_VARIABLES = 7000
LEAST_ROWS = 6
_ONE_SUBJECT = "A group has only one subject, so the test is of these subjects, and not of their populations."
_REMEDY = "For the test, they were drawn from regressions on the pooled rows"


@dataclass(frozen=True, kw_only=True)
class TestOptions:
    """The fields are the parameters of `compare` of these names."""

    correlation: str = "normal-scores"
    reference: Any = None
    alpha: float = 0.05
    n_permutations: int | None = None

    def __post_init__(self) -> None:
        options.choice("correlation", self.correlation, FROM_ROWS)
        options.share("alpha", self.alpha)
        if self.n_permutations is not None:
            options.count("n_permutations", self.n_permutations)

    def applied_to(self, design: DesignOptions) -> DesignOptions:
        return replace(design, is_exact=self.correlation == "pearson", is_for_test=True)


def compare(
    X: Any,
    y: Any,
    *,
    subjects: Any = None,
    covariates: Any = None,
    depth: Any = None,
    data_type: Any = "auto",
    hidden: Any = 0,
    correlation: str = "normal-scores",
    level: str = "auto",
    autocorrelation: Any = "auto",
    reference: Any = None,
    order: Any = None,
    alpha: float = 0.05,
    n_permutations: int | None = None,
    checkpoint: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Comparison:
    """Test which partial correlations differ between the groups, with control of the false discovery rate.

    A pair's null hypothesis is that its partial correlation, given all other variables, is the same in every
    group, after each variable is replaced by its normal scores within each group. So groups that differ only
    in their means, units or other increasing transforms show no difference.

    Parameters
    ----------
    X, y, covariates, depth
        As for an estimator's `fit`.
    subjects : array-like of shape (n_rows,), optional
        Each row's subject, which is then the unit that is permuted. A subject in several groups is paired.
    correlation : {"normal-scores", "pearson"}, default="normal-scores"
    reference : label, optional
        The group that is subtracted. The default is the first.
    alpha : float, default=0.05
        The false discovery rate that the summaries use, and one minus the level of the intervals.
    n_permutations : int, optional
        The default is 499, or 199 for more than 500 variables.
    data_type, hidden, level, autocorrelation, order, checkpoint, random_state, n_jobs, progress
        As for `JointSpikeSlab`.

    Examples
    --------
    >>> import jointggm as jg
    >>> data = jg.datasets.simulate(n_features=20, n_samples=500, random_state=0)
    >>> result = jg.compare(data.X, data.y)
    >>> result.p_value < 0.01, len(result.edges)
    (True, 190)
    """
    given = TestOptions(correlation=correlation, reference=reference, alpha=alpha, n_permutations=n_permutations)
    design = DesignOptions(
        order=order, level=level, autocorrelation=autocorrelation, data_type=data_type, hidden=hidden
    )
    runner = Runner(checkpoint=checkpoint, random_state=random_state, n_jobs=n_jobs, progress=progress)
    comparison = compare_sample(describe(X, y, subjects, covariates, depth, given.applied_to(design)), given, runner)
    runner.discard_checkpoints()
    return comparison


def compare_sample(sample: Sample, given: TestOptions, runner: Runner) -> Comparison:
    _check(sample, given)
    design = sample.design
    labels = design.groups.labels
    count = int(given.n_permutations or (499 if len(sample.variables) <= 500 else 199))
    with runner.working("Permuting") as (team, progress):
        summary = _summary_of_rows(sample, given.correlation, team)
        variables = [name for name, is_kept in zip(sample.variables, summary.measured[0], strict=True) if is_kept]
        if len(variables) < 2:
            raise InputError("A comparison needs at least two variables that vary in every group.")
        units = Units(design, summary.block_length)
        estimator = _estimator(summary, units, runner.seed, team)
        checkpoints = runner.checkpoints("compare", sample.contents, given.correlation)
        observed = estimator(None)
        null = permute(estimator, observed, len(variables), count, runner.seed, checkpoints, team, progress)
    record = Record(notes=summary.notes, data=summary.record)
    if units.kind != "subjects" and design.subjects is not None:
        record = record.with_notes(_ONE_SUBJECT)
    return Comparison(
        variables,
        plain_labels(labels),
        observed,
        null,
        record,
        reference=0 if given.reference is None else list(labels).index(given.reference),
        alpha=float(given.alpha),
        n_permutations=count,
        units=units.kind,
        paired=units.is_paired,
    )


def _check(sample: Sample, given: TestOptions) -> None:
    labels = sample.design.groups.labels
    size = len(sample.variables)
    if len(labels) < 2:
        raise InputError("A comparison needs at least two groups, and the rows are all in one.")
    if given.reference is not None and given.reference not in list(labels):
        raise InputError(f"`reference` is {given.reference!r}, but the groups are {listing(labels)}.")
    if size > MAX_VARIABLES:
        raise InputError(
            f"A comparison has a row for each pair, so its limit is {MAX_VARIABLES:,} variables, not {size:,}."
        )
    sample.design.require_rows(LEAST_ROWS)


def _summary_of_rows(sample: Sample, correlation: str, team: Team) -> Summary:
    """The test works on the rows, so no correlation matrix is formed or repaired."""
    preparation = Preparation(correlation=correlation, uses_likelihood=True)
    groups = transform_groups(sample, preparation, team)
    unformed = Gram([group.rows for group in groups], np.ones((len(groups), len(sample.variables))))
    efficiencies = np.array([pair_share(group) for group in groups])
    correlations = Correlations(unformed, efficiencies, gap_notes(groups, _REMEDY))
    return summarise(sample, preparation, groups, correlations).with_common_variables()


def _estimator(summary: Summary, units: Units, seed: int, team: Team) -> Estimator:
    design = summary.design
    assert design is not None
    size = len(summary.variables)
    is_by_subject = design.level == "within" and units.kind == "subjects"
    n_layers = len(units.cells) if is_by_subject else summary.n_groups
    n_bytes = 4.0 * size**2 * (team.size + 1) * (4 * n_layers + 14)
    memory.require(n_bytes, f"Comparing {size:,} variables in {summary.n_groups:,} groups")
    rows = pooled_rows(design, summary, seed)
    if is_by_subject:
        return SubjectEstimates(rows, design, summary, units, team)
    return RowEstimates(rows, design, summary, units, is_ranked=summary.correlation != "pearson")


def is_quick(shape: tuple[int, int], n_groups: int) -> bool:
    """Whether comparing such a table takes no more than a few seconds."""
    n_rows, size = shape
    return bool(n_groups > 1 and (size**2 + 30 * size) * (n_rows + 300 * n_groups) + 1e6 * n_groups < 1e8)
