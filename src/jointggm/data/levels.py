"""Which variation is modelled when subjects have several rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from jointggm.data.design import Design, Sample
from jointggm.errors import InputError
from jointggm.results.records import Decision

# Each row less its subject's mean; those means; or the rows as they are, which mixes the two.
LEVELS = ("within", "between", "total")
_EXCEPTIONS = 0.2  # So many drop-outs from a study of series, or repeats in a study of single rows, are no mixture.


def decide_level(design: Design) -> Decision:
    """Stops if the two kinds of subject are mixed, because the levels then answer different questions."""
    assert design.subjects is not None
    series = design.series
    lengths = np.bincount(series)
    is_single = lengths[series] == 1
    n_single = np.bincount(design.codes, is_single)
    n_series = np.bincount(design.codes, 1.0 / lengths[series])
    if (n_single <= _EXCEPTIONS * n_series + 1e-9).all():
        evidence = (
            f"Subjects typically have {np.median(lengths):,.0f} rows in a group, so the network is of the "
            "variation within subjects."
        )
        return Decision("level", "within", evidence)
    if (n_single >= (1.0 - _EXCEPTIONS) * design.group_sizes).all():
        is_paired = len(lengths) > len(np.unique(design.subjects))
        kind = "the design is paired, and " if is_paired else ""
        return Decision(
            "level", "total", f"Subjects typically have one row in a group, so {kind}rows stay as they are."
        )
    raise InputError(
        f"In a group, {is_single.sum():,} subjects have one row and {np.count_nonzero(lengths > 1):,} have several, so "
        "it is unclear which network is wanted. Set `level` to 'within' for how a subject's variables move together, "
        "to 'between' for how subjects' means go together, or to 'total' for the rows as they are."
    )


def at_level(sample: Sample) -> Sample:
    """The rows that tell about the design's level."""
    if sample.design.level == "between":
        return _subject_means(sample)
    if sample.design.level != "within":
        return sample
    series = sample.design.series
    is_single = np.bincount(series)[series] == 1
    if not np.bincount(sample.design.codes, ~is_single).all():
        raise InputError("`level` 'within' needs subjects with several rows in every group.")
    return sample.without_rows(is_single, "that are their subject's only one, and show no variation within it")


def _subject_means(sample: Sample) -> Sample:
    series = sample.design.series
    firsts = np.unique(series, return_index=True)[1]
    covariates = sample.design.covariates
    design = replace(sample.design.take(firsts), covariates=None if covariates is None else covariates.means_by(series))
    design = replace(design, noise_shares=None)  # Averaging takes most of the counting noise away.
    means = pd.DataFrame(sample.values).groupby(series).mean().to_numpy()
    note = f"Averaged each subject's rows in each group, which leaves {len(means):,} rows."
    return Sample(means, sample.variables, design).with_note(note)
