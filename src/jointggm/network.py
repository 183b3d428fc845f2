"""The one result type."""

import html
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
import pandas as pd

from jointggm.arrays import Floats, Ints, SparseStack
from jointggm.errors import InputError, listing, needing
from jointggm.files import replacing
from jointggm.graphml import graphml

FORMAT = "jointggm-network"
FORMAT_VERSION = 1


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
        Each pair's weight in each group, zero where it has no edge. ``info["weight"]`` says what it measures.
    edge_values : dict of ndarray of shape (n_pairs, K)
        Further figures for each edge, such as ``"precision"``, the entry of Ω on the fitted scale.
        `edges` leaves out those whose names start with an underscore.
    node_values : dict of ndarray of shape (K, p)
        The diagonals that go with those, and ``"scale"``, one unit of the fitted scale in the data's units.
    info : dict
        The estimator, its settings, and how well it converged.
    """

    variables: list[str]
    groups: list[Any]
    pairs: Ints
    weights: Floats
    edge_values: Mapping[str, Floats] = field(default_factory=dict)
    node_values: Mapping[str, Floats] = field(default_factory=dict)
    info: Mapping[str, Any] = field(default_factory=dict)

    @property
    def n_edges(self) -> int:
        """The number of pairs that are linked in any group."""
        return int(np.count_nonzero(self.weights.any(axis=1)))

    def path(self) -> pd.DataFrame:
        """A row for each point that the search for penalties tried: see the estimators' `path_`."""
        given = {name: self.info[name] for name in ("lambda1", "lambda2") if name in self.info}
        given |= {
            "branch": 0,
            "n_edges": self.n_edges,
            "criterion": None,
            "converged": self.info.get("converged", True),
        }
        table = pd.DataFrame(self.info.get("path", [given | {"chosen": True, "note": ""}]))
        return table.astype({"n_edges": "Int64", "criterion": float})

    def edges(self) -> pd.DataFrame:
        """A row for each edge of each group.

        The columns are ``source``, ``target``, ``group``, ``weight``, then `edge_values`, then ``n_groups``,
        the number of groups with this edge, and ``status``: "shared" if all groups have it with one sign,
        "opposite" if it has both signs, "incomplete" if it would be shared but for groups in which one of its
        variables is unmeasured, and otherwise "specific". In a difference, whose one group is named
        "CASE minus REFERENCE", the status is the sign of the weight: "positive" or "negative".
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
        ``score`` and ``rank`` name the perturbed nodes or hubs.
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
        return pd.DataFrame(columns)

    def statuses(self) -> np.ndarray:
        """Each pair's status, as in `edges`, and "" if it has no edge."""
        statuses = self._statuses()
        return np.select(list(statuses.values()), list(statuses), "").astype(object)

    def changes(self) -> Floats:
        """Each pair's range of weights over the groups that measure it, or the magnitude of a difference."""
        if "reference" in self.info:
            return np.abs(self.weights[:, 0])
        seen = self._measured()
        ranges = self.weights.max(axis=1, where=seen, initial=-np.inf) - self.weights.min(
            axis=1, where=seen, initial=np.inf
        )
        return np.maximum(ranges, 0.0)

    def counts(self) -> dict[str, int]:
        """The number of pairs of each status."""
        return {status: int(chosen.sum()) for status, chosen in self._statuses().items()}

    def cautions(self) -> dict[str, str]:
        """What a reader must know before trusting this result, by kind."""
        info = self.info
        cautions = {}
        if not info.get("converged", True):
            gap = f", and its duality gap is {info['dual_gap']:.3g}" if "dual_gap" in info else ""
            cautions["convergence"] = (
                f"The fit did not converge in {info['n_iter']} iterations{gap}. Raise `max_iter`, `tol` or `lambda1`."
            )
        if groups := info.get("indefinite_groups"):
            cautions["definiteness"] = (
                f"At `lambda1` = {info['lambda1']:g} the estimate is not positive definite in group {listing(groups)}, "
                "so its weights are not true partial correlations and may pass 1."
            )
        size = info.get("effective_sample_size", np.inf)
        if size < np.inf and size < max(5.0, 0.05 * (n_rows := info["n_samples"][str(info["reference"])])):
            cautions["collapse"] = (
                f"The estimate rests on about {size:.1f} of the {n_rows:.0f} rows of group {str(info['reference'])!r}. "
                "Raise `lambda1` or `ridge`, or make the more spread out group the `reference`."
            )
        return cautions

    def stack(self, name: str = "weight") -> SparseStack:
        """The weights, or one of `edge_values`, as sparse matrices. ``.to_dense()`` has shape (K, p, p)."""
        diagonal = self.node_values.get(name, np.zeros((len(self.groups), len(self.variables))))
        return SparseStack(self.pairs, self.weights if name == "weight" else self.edge_values[name], diagonal)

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
        header = {"format": FORMAT, "version": FORMAT_VERSION, "variables": self.variables, "groups": self.groups}
        text = json.dumps(header | {"info": dict(self.info)}).encode()
        arrays: dict[str, Any] = {"header": np.frombuffer(text, np.uint8), "pairs": self.pairs, "weights": self.weights}
        arrays |= {f"edge.{name}": values for name, values in self.edge_values.items()}
        arrays |= {f"node.{name}": values for name, values in self.node_values.items()}
        np.savez(file, **arrays)

    @classmethod
    def load(cls, file: str | os.PathLike[str] | IO[bytes]) -> "Network":
        """Read what `save` wrote."""
        try:
            with np.load(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].tobytes())
                if header["format"] == FORMAT and header["version"] > FORMAT_VERSION:
                    raise InputError(f"{file} has format version {header['version']}. Upgrade jointggm to read it.")
                parts = [_with_prefix(archive, prefix) for prefix in ("edge.", "node.")]
                network = cls(
                    header["variables"],
                    header["groups"],
                    archive["pairs"],
                    archive["weights"],
                    parts[0],
                    parts[1],
                    header["info"],
                )
            if header["format"] == FORMAT and network._is_consistent():
                return network
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError):
            pass
        raise InputError(f"{file} is not a network that jointggm saved, or it is damaged.")

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.counts().items())
        return f"<Network of {len(self.variables)} variables in groups {listing(self.groups)}: {counts}>"

    def _repr_html_(self) -> str:
        counts = pd.DataFrame({"edges": np.count_nonzero(self.weights, axis=0)}, pd.Index(self.groups, name="group"))
        edges = self.edges()
        strongest = edges.loc[
            edges["weight"].abs().nlargest(8).index, ["source", "target", "group", "weight", "status"]
        ]
        lines = [repr(self)[1:-1], *self.cautions().values(), *self.info.get("notes", [])]
        tables = (
            counts.T.to_html(max_cols=12)
            + "<p>The strongest edges:</p>"
            + strongest.to_html(index=False, float_format="{:.3f}".format)
        )
        return "".join(f"<p>{html.escape(line)}</p>" for line in lines) + str(tables)

    def _statuses(self) -> dict[str, Any]:
        positive = self.weights > 0.0
        negative = self.weights < 0.0
        if "reference" in self.info:
            return {"positive": positive[:, 0], "negative": negative[:, 0]}
        shared = positive.all(axis=1) | negative.all(axis=1)
        opposite = positive.any(axis=1) & negative.any(axis=1)
        statuses = {"shared": shared, "opposite": opposite, "specific": self.weights.any(axis=1) & ~(shared | opposite)}
        if "measured" in self.node_values:
            is_absent = (self.weights == 0.0) & self._measured()
            statuses["incomplete"] = statuses["specific"] & ~is_absent.any(axis=1)
            statuses["specific"] = statuses["specific"] & is_absent.any(axis=1)
        return statuses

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

    def _is_consistent(self) -> bool:
        n_pairs = len(self.pairs)
        n_groups = len(self.groups)
        size = len(self.variables)
        return (
            self.pairs.shape == (n_pairs, 2)
            and self.pairs.dtype.kind == "i"
            and bool(((self.pairs >= 0) & (self.pairs < size)).all())
            and all(values.shape == (n_pairs, n_groups) for values in [self.weights, *self.edge_values.values()])
            and all(values.shape == (n_groups, size) for values in self.node_values.values())
        )


def _with_prefix(archive: Mapping[str, Floats], prefix: str) -> dict[str, Floats]:
    return {name.removeprefix(prefix): archive[name] for name in archive if name.startswith(prefix)}
