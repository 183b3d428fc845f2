"""`compare`."""

from typing import Any

from jointggm import options
from jointggm.data.groups import plain_labels
from jointggm.data.preparation import FROM_ROWS, Recipe, summarise
from jointggm.data.sample import check_group_sizes, make_sample
from jointggm.data.units import Units
from jointggm.errors import InputError, listing
from jointggm.inference.comparison import Comparison
from jointggm.inference.estimates import RowEstimates, SubjectEstimates, pooled_rows
from jointggm.inference.permutations import Estimator, permute
from jointggm.journal import Journal
from jointggm.runtime import memory
from jointggm.runtime.progress import working

MAX_VARIABLES = 7000
LEAST_ROWS = 6
_REMEDY = "For the test, they were drawn from regressions on the pooled rows"


def compare(
    X: Any,
    y: Any,
    *,
    subjects: Any = None,
    covariates: Any = None,
    correlation: str = "normal-scores",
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
    X, y, covariates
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
    autocorrelation, order, checkpoint, random_state, n_jobs, progress
        As for `JointGraphicalLasso`.

    Examples
    --------
    >>> import jointggm as jg
    >>> data = jg.datasets.simulate(n_features=20, n_samples=500, random_state=0)
    >>> result = jg.compare(data.X, data.y)
    >>> result.p_value < 0.01, len(result.edges)
    (True, 190)
    """
    recipe = Recipe("group", options.choice("correlation", correlation, FROM_ROWS), autocorrelation)
    alpha = options.share("alpha", alpha)
    seed = options.seed(random_state)
    sample = make_sample(X, y, order, subjects, covariates)
    labels = sample.groups.labels
    size = len(sample.variables)
    count = options.count("n_permutations", (499 if size <= 500 else 199) if n_permutations is None else n_permutations)
    if len(labels) < 2:
        raise InputError("A comparison needs at least two groups, and the rows are all in one.")
    if reference is not None and reference not in list(labels):
        raise InputError(f"`reference` is {reference!r}, but the groups are {listing(labels)}.")
    if size > MAX_VARIABLES:
        raise InputError(
            f"A comparison has a row for each pair, so its limit is {MAX_VARIABLES:,} variables, not {size:,}."
        )
    check_group_sizes(sample, LEAST_ROWS)
    with working(n_jobs, progress, "Permuting") as (team, report):
        summary = summarise(sample, recipe, team, _REMEDY).with_common_variables()
        variables = [name for name, is_kept in zip(sample.variables, summary.measured[0], strict=True) if is_kept]
        if len(variables) < 2:
            raise InputError("A comparison needs at least two variables that vary in every group.")
        units = Units(sample, summary.block_length)
        is_by_subject = sample.is_series and units.kind == "subjects"
        n_layers = len(units.cells) if is_by_subject else len(labels)
        memory.require(
            4.0 * size**2 * ((team.size + 1) * (4 * n_layers + 14)),
            f"Comparing {size:,} variables in {len(labels):,} groups",
        )
        rows = pooled_rows(sample, summary, seed)
        estimator: Estimator = (
            SubjectEstimates(rows, sample, summary, units, team)
            if is_by_subject
            else RowEstimates(rows, sample, summary, units, is_ranked=correlation != "pearson")
        )
        journal = Journal(checkpoint, "compare", sample, recipe, seed)
        observed = estimator(None)
        null = permute(estimator, observed, len(variables), count, seed, journal, team, report)
    journal.discard()
    info: dict[str, Any] = summary.facts() | {"correlation": correlation, "alpha": alpha, "n_permutations": count}
    info |= {"units": units.kind, "paired": units.is_paired}
    if units.kind != "subjects" and sample.subjects is not None:
        info["notes"].append(
            "A group has only one subject, so the test is of these subjects, and not of their populations."
        )
    baseline = 0 if reference is None else list(labels).index(reference)
    return Comparison(variables, plain_labels(labels), observed, null, baseline, info)


def is_quick(shape: tuple[int, int], n_groups: int) -> bool:
    """Whether comparing such a table takes no more than a few seconds."""
    n_rows, size = shape
    return bool(n_groups > 1 and (size**2 + 30 * size) * (n_rows + 300 * n_groups) + 1e6 * n_groups < 1e8)
