"""The result of `compare`."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jointggm.arrays import Floats, Ints
from jointggm.errors import listing
from jointggm.results.network import Network
from jointggm.results.pair_tests import Estimates, Null, contrast, heterogeneity, q_values
from jointggm.results.records import PermutationTest, Record

_MOST_CONTRASTS = 1_000_000


class Comparison:
    """Which partial correlations differ between the groups.

    Attributes
    ----------
    p_value : float
        Of the global null hypothesis, that no pair differs.
    edges, nodes, contrasts : DataFrame
    variables, groups : list
    record : Record
        The data, the settings, the unit that was permuted, and the notes. `info` is the same as flat JSON.
    """

    def __init__(
        self,
        variables: list[str],
        groups: list[Any],
        estimates: Estimates,
        null: Null,
        record: Record,
        *,
        reference: int,
        alpha: float,
        n_permutations: int,
        units: str,
        paired: bool,
    ) -> None:
        self.variables = variables
        self.groups = groups
        self.p_value = null.p_value
        self._estimates = estimates
        self._null = null
        self._reference = reference
        self._pairs = np.column_stack(np.triu_indices(len(variables), 1))
        self._statistics = heterogeneity(estimates)
        self._p_values = null.overall.p_values(np.sqrt(self._statistics))
        self._q_values = q_values(self._p_values)
        self._ranked = np.argsort(-self._statistics, kind="stable")
        n_differences = int(np.count_nonzero(self._q_values <= alpha))
        self.test = PermutationTest(
            alpha, n_permutations, units, paired, null.p_value, len(self._pairs), n_differences, reference
        )
        self.record = replace(record, test=self.test)

    @property
    def info(self) -> dict[str, Any]:
        return self.record.to_info()

    @cached_property
    def edges(self) -> pd.DataFrame:
        """A row for each pair, the clearest difference first.

        The columns are ``source``, ``target``, each group's ``partial_correlation[g]``, ``contrast``, which says
        what was subtracted, ``difference`` with its interval ``lower`` to ``upper``, ``statistic``, ``p_value``
        and ``q_value``. For two groups the statistic is a z. For more it is Cochran's Q, and the difference is the
        highest group less the lowest, with an interval that allows for that choice.
        """
        pairs = self._ranked
        values = self._estimates.values
        if len(self.groups) == 2:
            cases = np.full(len(pairs), 1 - self._reference)
            references = np.full(len(pairs), self._reference)
            statistics = contrast(self._estimates, 1 - self._reference, self._reference)
        else:
            cases = values.argmax(axis=0)[pairs]
            references = values.argmin(axis=0)[pairs]
            statistics = self._statistics
        columns = {
            f"partial_correlation[{group}]": np.tanh(own[pairs]) for group, own in zip(self.groups, values, strict=True)
        }
        columns |= self._differences(pairs, cases, references, self._null.overall.critical(self.test.alpha))
        tests = {"statistic": statistics[pairs], "p_value": self._p_values[pairs], "q_value": self._q_values[pairs]}
        return pd.DataFrame(self._names(pairs) | columns | tests, copy=False)

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """A row for each pair and each two groups, with q-values over all of those.

        Past a million rows, it holds only the pairs that come first in `edges`.
        """
        order = np.argsort(np.arange(len(self.groups)) != self._reference, kind="stable")
        references, cases = (order[side] for side in np.triu_indices(len(self.groups), 1))
        some = self._ranked[: max(_MOST_CONTRASTS // len(cases), 1)]
        statistics = contrast(Estimates(*(part[:, some] for part in self._estimates)), cases, references).T.ravel()
        p_values = self._null.contrasts.p_values(statistics)
        pairs = some.repeat(len(cases))
        sides = np.tile(cases, len(some)), np.tile(references, len(some))
        columns = self._differences(pairs, *sides, self._null.contrasts.critical(self.test.alpha))
        tests = {
            "statistic": statistics,
            "p_value": p_values,
            "q_value": q_values(p_values, len(self._pairs) * len(cases)),
        }
        return pd.DataFrame(self._names(pairs) | columns | tests, copy=False)

    @cached_property
    def nodes(self) -> pd.DataFrame:
        """A row for each variable, the most rewired first.

        ``rewiring`` is the mean Q of its pairs, with its own ``p_value`` and ``q_value``, and ``n_differences``
        counts its pairs whose q-value is within `alpha`.
        """
        counts = np.bincount(self._pairs[self._q_values <= self.test.alpha].ravel(), minlength=len(self.variables))
        table = pd.DataFrame({"variable": self.variables, "rewiring": self._null.node_scores, "n_differences": counts})
        table = table.assign(p_value=self._null.node_p_values, q_value=q_values(self._null.node_p_values))
        return table.sort_values("rewiring", ascending=False, kind="stable", ignore_index=True)

    def network(self, n_pairs: int | None = None, beside: Network | None = None) -> Network:
        """Each group's partial correlations on the pairs that differ, with their ``p_value`` and ``q_value``.

        `n_pairs` takes the first so many of `edges` instead. `beside` adds the pairs of a fitted network.
        """
        chosen = self._ranked[: self.test.n_differences if n_pairs is None else n_pairs]
        size = len(self.variables)
        if beside is not None:
            places = pd.Index(self.variables).get_indexer(beside.variables)[beside.pairs]
            i, j = np.sort(places[(places >= 0).all(axis=1)], axis=1).T
            chosen = np.append(chosen, i * (2 * size - i - 3) // 2 + j - 1)
        chosen = np.unique(chosen)
        weights = np.tanh(self._estimates.values[:, chosen].T)
        shape = (len(self.groups), size)
        tests = {"p_value": self._p_values, "q_value": self._q_values, "_statistic": self._statistics}
        edge_values = {name: np.broadcast_to(values[chosen, None], weights.shape) for name, values in tests.items()}
        nodes = {"rewiring": self._null.node_scores, "q_value": q_values(self._null.node_p_values)}
        node_values = {f"_{name}": np.broadcast_to(values, shape) for name, values in nodes.items()}
        pairs = self._pairs[chosen]
        return Network(self.variables, self.groups, pairs, weights, edge_values, node_values, self.record)

    def __repr__(self) -> str:
        found = f"{self.test.n_differences:,} of {len(self._pairs):,} pairs at q ≤ {self.test.alpha:g}"
        return f"<Comparison of groups {listing(self.groups)}: p = {self.p_value:.3g}, {found}>"

    def _names(self, pairs: Ints) -> dict[str, Any]:
        names = np.array(self.variables, dtype=object)
        return {"source": names[self._pairs[pairs, 0]], "target": names[self._pairs[pairs, 1]]}

    def _differences(self, pairs: Ints, cases: Ints, references: Ints, critical: float) -> dict[str, Any]:
        """Zou's (2007) interval, from those of the two correlations."""

        def reach(groups: Ints) -> tuple[Floats, Floats, Floats]:
            value = self._estimates.values[groups, pairs]
            margin = critical * np.sqrt(self._estimates.variances[groups, pairs])
            middle = np.tanh(value)
            return middle, middle - np.tanh(value - margin), np.tanh(value + margin) - middle

        case, case_below, case_above = reach(cases)
        reference, below, above = reach(references)
        kinds, codes = np.unique(cases * len(self.groups) + references, return_inverse=True)
        labels = [
            f"{self.groups[one]} minus {self.groups[other]}"
            for one, other in zip(*np.divmod(kinds, len(self.groups)), strict=True)
        ]
        return {
            "contrast": np.array(labels, dtype=object)[codes],
            "difference": case - reference,
            "lower": case - reference - np.hypot(case_below, above),
            "upper": case - reference + np.hypot(case_above, below),
        }
