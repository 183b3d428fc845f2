"""The result of every fit."""

import html
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import IO, Any, Self

import numpy as np
import pandas as pd

from jointggm.arrays import Bools, Floats, Ints, SparseStack, low_rank_root, values_at
from jointggm.errors import InputError, listing, needing
from jointggm.files import replacing
from jointggm.results.archive import read_archive, write_archive
from jointggm.results.cautions import cautions_of
from jointggm.results.graphml import graphml
from jointggm.results.records import PathPoint, Record, to_json

PROBABLE = 0.9  # A difference between groups is claimed from this probability on.
LOADING = "loading"  # Followed by a hidden factor's number, it names that one's `node_values`.


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """The networks of K groups on one set of p variables, stored sparsely.

    Attributes
    ----------
    variables : list of str
    groups : list
        The labels of the groups, in order.
    pairs : ndarray of shape (n_pairs, 2)
        The pairs of variables with an edge, or another non-zero value, in any group, as positions in `variables`.
    weights : ndarray of shape (n_pairs, K)
        Each pair's weight in each group, zero where it has no edge. ``record.weight`` says what it measures.
    edge_values : dict of ndarray of shape (n_pairs, K)
        Further figures for each edge, such as ``"precision"``, the entry of Ω on the fitted scale.
        `edges` leaves out those whose names start with an underscore.
    node_values : dict of ndarray of shape (K, p)
        The diagonals that go with those, and ``"scale"``, one unit of the fitted scale in the data's units.
    record : Record
        How it was made: the data, the settings, the certificate, the search and the notes.
    mean_precision : callable, optional
        Forms a posterior's dense precision matrices, on the fitted scale. It is not saved.
    """

    variables: list[str]
    groups: list[Any]
    pairs: Ints
    weights: Floats
    edge_values: Mapping[str, Floats] = field(default_factory=dict)
    node_values: Mapping[str, Floats] = field(default_factory=dict)
    record: Record = field(default_factory=Record)
    mean_precision: Callable[[], Floats] | None = None

    @property
    def info(self) -> dict[str, Any]:
        """`record` as one flat JSON object, which is read-only."""
        return self.record.to_info()

    @property
    def is_difference(self) -> bool:
        """Whether the one layer of weights is a difference between two groups."""
        return self.record.contrast is not None

    @property
    def converged(self) -> bool:
        return self.record.certificate is None or self.record.certificate.converged

    @property
    def n_edges(self) -> int:
        """The number of pairs that are linked in any group."""
        return int(np.count_nonzero(self.weights.any(axis=1)))

    def with_record(self, **changes: Any) -> Self:
        """A copy in which these fields of `record` are replaced."""
        return replace(self, record=replace(self.record, **changes))

    def with_differences_of(self, other: "Network") -> Self:
        """A copy with another network's ``difference_probability``, if that has one."""
        name = "difference_probability"
        if name not in other.edge_values:
            return self
        probabilities = values_at(self.pairs, other.pairs, other.edge_values[name][:, :1])
        return replace(self, edge_values={**self.edge_values, name: np.broadcast_to(probabilities, self.weights.shape)})

    def probable_differences(self) -> Bools | None:
        """Whether each pair differs between groups with a probability of 0.9 or more. None if that is not known."""
        if "difference_probability" not in self.edge_values:
            return None
        return self.edge_values["difference_probability"][:, 0] >= PROBABLE

    def path(self) -> pd.DataFrame:
        """A row for each point that the search for penalties tried, or for the one that was given."""
        if self.record.search is not None:
            points = self.record.search.path
        else:
            penalties: dict[str, Any] = self.record.settings.penalties() if self.record.settings else {}
            outcome: dict[str, Any] = {"n_edges": self.n_edges, "converged": self.converged}
            points = (PathPoint(**penalties, **outcome, branch=0, criterion=None, chosen=True, note=""),)
        return pd.DataFrame(to_json(points)).astype({"n_edges": "Int64", "criterion": float})

    def edges(self) -> pd.DataFrame:
        """A row for each edge of each group.

        The columns are ``source``, ``target``, ``group``, ``weight``, then `edge_values`, then ``n_groups``,
        the number of groups with this edge, and ``status``: "shared" if all groups have it with one sign,
        "opposite" if it has both signs, "incomplete" if it would be shared but for groups in which one of its
        variables is unmeasured, and otherwise "specific". Where there is a ``difference_probability``, a pair is
        "opposite" or "specific" only if that is 0.9 or more, and else "undecided". In a difference, whose one
        group is named "CASE minus REFERENCE", the status is the sign of the weight: "positive" or "negative".
        """
        pair, group = np.nonzero(self.weights)
        names = np.array(self.variables, dtype=object)
        return pd.DataFrame(
            {
                "source": names[self.pairs[pair, 0]],
                "target": names[self.pairs[pair, 1]],
                "group": pd.Series(self.groups).to_numpy()[group],
                "weight": self.weights[pair, group],
                **{name: values[pair, group] for name, values in self.edge_values.items() if name[0] != "_"},
                "n_groups": np.count_nonzero(self.weights, axis=1)[pair],
                "status": self.statuses()[pair],
            }
        )

    def nodes(self) -> pd.DataFrame:
        """A row for each variable.

        ``degree`` counts its neighbours in any group, and a column for each status splits them.
        ``degree[g]`` is for group g, ``strength[g]`` sums the magnitudes of its weights there, and ``strength`` is
        the mean of those. ``rewiring`` sums, over its pairs, the range of the groups' weights. Under a node penalty,
        ``score`` and ``rank`` name the perturbed nodes or hubs. With hidden factors, ``loading1[g]`` and so on are
        the variable's loadings in group g, on the fitted scale, for the clear factors if those were counted.
        """
        columns: dict[str, Any] = {"variable": self.variables}
        for name, chosen in ({"degree": self.weights.any(axis=1)} | self._statuses()).items():
            columns[name] = self._degrees(self.pairs[chosen])
        for name, sizes in [("strength", np.abs(self.weights).mean(axis=1)), ("rewiring", self.changes())]:
            columns[name] = self._degrees(self.pairs, sizes.repeat(2)).astype(float)
        if "score" in self.node_values:
            columns["score"] = self.node_values["score"][0]
            columns["rank"] = pd.Series(columns["score"]).rank(method="min", ascending=False).astype(int)
        for group, weights in zip(self.groups, self.weights.T, strict=True):
            columns[f"degree[{group}]"] = self._degrees(self.pairs[weights != 0.0])
            columns[f"strength[{group}]"] = self._degrees(self.pairs, np.abs(weights).repeat(2)).astype(float)
        for k, group in enumerate(self.groups):
            n_clear = self.record.parameters["n_factors"][k] if "n_factors" in self.record.parameters else None
            factors = list(self._loadings().items())[:n_clear]
            columns |= {f"{name}[{group}]": values[k] for name, values in factors if values[k].any()}
        return pd.DataFrame(columns)

    def statuses(self) -> np.ndarray:
        """Each pair's status, as in `edges`, and "" if it has no edge."""
        statuses = self._statuses()
        return np.select(list(statuses.values()), list(statuses), "").astype(object)

    def changes(self) -> Floats:
        """Each pair's range of weights over the groups that measure it, or the magnitude of a difference."""
        if self.is_difference:
            return np.abs(self.weights[:, 0])
        seen = self._measured()
        highest = self.weights.max(axis=1, where=seen, initial=-np.inf)
        lowest = self.weights.min(axis=1, where=seen, initial=np.inf)
        return np.maximum(highest - lowest, 0.0)

    def counts(self) -> dict[str, int]:
        """The number of pairs of each status."""
        return {status: int(chosen.sum()) for status, chosen in self._statuses().items()}

    def cautions(self) -> dict[str, str]:
        """What a reader must know before trusting this result, by kind."""
        return cautions_of(self.record)

    def stack(self, name: str = "weight") -> SparseStack:
        """The weights, or one of `edge_values`, as sparse matrices. ``.to_dense()`` has shape (K, p, p)."""
        diagonal = self.node_values.get(name, np.zeros((len(self.groups), len(self.variables))))
        return SparseStack(self.pairs, self.weights if name == "weight" else self.edge_values[name], diagonal)

    def precision(self) -> Floats:
        """Each group's dense precision matrix, in the data's units. Any hidden factors are integrated out."""
        matrices = self.conditional_precision()
        if self._loadings():
            matrices -= self.low_rank()
        return matrices

    def conditional_precision(self) -> Floats:
        """Each group's dense precision matrix given any hidden factors, in the data's units."""
        # A posterior's "precision" values are of its selected edges alone, and need not be positive definite.
        if self.mean_precision is None and ("precision" not in self.edge_values or self.record.posterior is not None):
            raise InputError("This network holds no precision matrices.")
        scales = self.node_values["scale"]
        if self.mean_precision is None:
            return self.stack("precision").rescaled(1.0 / scales).to_dense()
        matrices = self.mean_precision()
        for matrix, scale in zip(matrices, scales, strict=True):
            matrix /= np.outer(scale, scale)
        return matrices

    def loadings(self) -> Floats:
        """Each variable's covariance with each hidden factor, in the data's units, as (K, p, largest rank)."""
        loadings = np.zeros((len(self.groups), len(self.variables), len(self._loadings())))
        for n, values in enumerate(self._loadings().values()):
            loadings[:, :, n] = values * self.node_values["scale"]
        return loadings

    def low_rank(self) -> Floats:
        """What the hidden factors take from `conditional_precision` to leave `precision`."""
        roots = low_rank_root(self.conditional_precision(), self.loadings())
        return roots @ roots.mT

    def weights_at(self, pairs: Ints) -> Floats:
        """The weights of these pairs, which are zero for one that this network does not hold."""
        return values_at(pairs, self.pairs, self.weights)

    def to_matrix(self, group: Any = None) -> pd.DataFrame:
        """One group's weights as a labelled symmetric matrix with a zero diagonal, as qgraph and nilearn take it."""
        matrix = self.stack().only(self._position(group)).to_dense()[0]
        np.fill_diagonal(matrix, 0.0)
        return pd.DataFrame(matrix, self.variables, self.variables)

    def to_wide(self) -> pd.DataFrame:
        """A row for each group or subject, and a column "SOURCE -- TARGET" for each pair. NaN where unmeasured."""
        linked = self.weights.any(axis=1)
        titles = [f"{self.variables[i]} -- {self.variables[j]}" for i, j in self.pairs[linked]]
        return pd.DataFrame(
            np.where(self._measured(), self.weights, np.nan)[linked].T, pd.Index(self.groups, name="group"), titles
        )

    def to_graphml(self) -> bytes:
        """One edge for each linked pair, with ``weight[g]`` for each group that has it.

        ``weight`` is the strongest of those, with its ``sign``, and ``groups`` names them. Nodes are as in `nodes`.
        """
        linked = self.weights.any(axis=1)
        weights = self.weights[linked]
        names = np.array(self.variables, dtype=object)[self.pairs[linked]]
        strongest = weights[np.arange(len(weights)), np.abs(weights).argmax(axis=1)]
        labels = np.array([str(group) for group in self.groups], dtype=object)
        columns = {
            "source": names[:, 0],
            "target": names[:, 1],
            "weight": strongest,
            "sign": np.sign(strongest).astype(int),
        }
        columns |= {
            "status": self.statuses()[linked],
            "groups": np.array(["; ".join(labels[row]) for row in weights != 0.0], dtype=object),
        }
        columns |= {
            f"weight[{label}]": np.where(own, own, np.nan) for label, own in zip(labels, weights.T, strict=True)
        }
        return graphml(self.nodes(), pd.DataFrame(columns))

    def to_networkx(self, group: Any = None) -> Any:
        """One group's `networkx.Graph`, or by default a `networkx.MultiGraph` whose keys are the groups.

        Nodes and edges carry the columns of `nodes` and `edges`.
        """
        networkx = needing("networkx", "to_networkx")
        edges = self.edges()
        if group is not None:
            edges = edges[edges["group"] == self.groups[self._position(group)]]
        graph = networkx.MultiGraph() if group is None else networkx.Graph()
        graph.add_nodes_from(self.nodes().set_index("variable").to_dict("index").items())
        for edge in edges.to_dict("records"):
            key = [edge["group"]] if group is None else []
            graph.add_edge(edge.pop("source"), edge.pop("target"), *key, **edge)
        return graph

    def save(self, file: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write a NumPy archive with no pickle in it. An earlier file stays whole until the new one is."""
        if isinstance(file, str | os.PathLike):
            with replacing(file) as stream:
                self.save(stream)
            return
        write_archive(file, self)

    @classmethod
    def load(cls, file: str | os.PathLike[str] | IO[bytes]) -> Self:
        """Read what `save` wrote."""
        return cls(**read_archive(file))

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.counts().items())
        return f"<Network of {len(self.variables)} variables in groups {listing(self.groups)}: {counts}>"

    def _repr_html_(self) -> str:
        counts = pd.DataFrame({"edges": np.count_nonzero(self.weights, axis=0)}, pd.Index(self.groups, name="group"))
        edges = self.edges()
        strongest = edges.loc[
            edges["weight"].abs().nlargest(8).index, ["source", "target", "group", "weight", "status"]
        ]
        lines = [repr(self)[1:-1], *self.cautions().values(), *self.record.all_notes]
        tables = (
            counts.T.to_html(max_cols=12)
            + "<p>The strongest edges:</p>"
            + strongest.to_html(index=False, float_format="{:.3f}".format)
        )
        return "".join(f"<p>{html.escape(line)}</p>" for line in lines) + str(tables)

    def _statuses(self) -> dict[str, Any]:
        positive = self.weights > 0.0
        negative = self.weights < 0.0
        if self.is_difference:
            return {"positive": positive[:, 0], "negative": negative[:, 0]}
        shared = positive.all(axis=1) | negative.all(axis=1)
        opposite = positive.any(axis=1) & negative.any(axis=1)
        statuses = {"shared": shared, "opposite": opposite, "specific": self.weights.any(axis=1) & ~(shared | opposite)}
        if "measured" in self.node_values:
            is_absent = (self.weights == 0.0) & self._measured()
            statuses["incomplete"] = statuses["specific"] & ~is_absent.any(axis=1)
            statuses["specific"] = statuses["specific"] & is_absent.any(axis=1)
        is_probable = self.probable_differences()
        if is_probable is not None and len(self.groups) > 1:
            statuses["undecided"] = (statuses["specific"] | opposite) & ~is_probable
            statuses["specific"] = statuses["specific"] & is_probable
            statuses["opposite"] = opposite & is_probable
        return statuses

    def _loadings(self) -> dict[str, Floats]:
        return {name: values for name, values in self.node_values.items() if name.startswith(LOADING)}

    def _measured(self) -> Any:
        return self.node_values["measured"].T[self.pairs].all(axis=1) if "measured" in self.node_values else True

    def _position(self, group: Any) -> int:
        if group is None and len(self.groups) == 1:
            return 0
        if group not in self.groups:
            raise InputError(f"There is no group {group!r}. The groups are {listing(self.groups)}.")
        return self.groups.index(group)

    def _degrees(self, pairs: Ints, weights: Floats | None = None) -> np.ndarray:
        return np.bincount(pairs.ravel(), weights, minlength=len(self.variables))
