"""What a result says, in plain words. `tests` is a comparison's network."""

import numpy as np

from jointggm.arrays import Bools, Ints
from jointggm.errors import listing
from jointggm.network import Network

_MOST = 5


def what_is_shared(network: Network) -> tuple[str, list[str]]:
    """A sentence, and the strongest examples."""
    counts = network.counts()
    info = network.info
    total = network.n_edges
    if "reference" in info:
        return "This method estimates only what differs, and not what is shared.", []
    if not total:
        return "No edge stands out from noise." if "selection" in info else "At these penalties there is no edge.", []
    means = network.weights.mean(axis=1)
    is_common = network.statuses() == "shared"
    if "variability" in network.edge_values:
        common, varying = (np.count_nonzero(network.edge_values[name][:, 0]) for name in ("population", "variability"))
        sentence = f"The population has {common:,} edges, and {varying:,} edges vary between subjects."
    elif len(network.groups) > 1:
        sentence = (
            f"Of the {total:,} pairs that are linked in any group, {counts['shared']:,} are linked in "
            f"{'both' if len(network.groups) == 2 else 'all'}, with one sign."
        )
    else:
        sentence = f"There is one group, with {total:,} edges."
    return sentence, [f"{_name(network, n)}: {means[n]:+.2f}" for n in _largest(np.abs(means), is_common)]


def what_differs(network: Network | None, tests: Network | None) -> tuple[str, list[str]]:
    if tests is not None:
        return _tested(tests)
    assert network is not None
    info = network.info
    counts = network.counts()
    if "reference" in info:
        found = f"{network.n_edges:,} pairs have a {info['weight']}, for {info['case']!r} minus {info['reference']!r}."
    elif len(network.groups) == 1:
        return "With one group, there is nothing to compare.", []
    else:
        found = (
            f"In the estimate, {counts['specific']:,} pairs are linked in only some groups, and "
            f"{counts['opposite']:,} have opposite signs."
        )
    changes = network.changes()
    return f"Untested. {found} Chance alone makes estimates differ.", [
        _values(network, n) for n in _largest(changes, changes > 0.0)
    ]


def _tested(tests: Network) -> tuple[str, list[str]]:
    info = tests.info
    test = f"permutation test, p = {info['p_value']:.2g}"
    if info["p_value"] > info["alpha"]:
        return f"No difference between the groups was found ({test}). That does not show that they are the same.", []
    rate = f"a false discovery rate of {100 * info['alpha']:g}%"
    if not info["n_differences"]:
        return f"The networks differ ({test}), but no single pair stands out at {rate}.", []
    sentence = (
        f"The networks differ ({test}). At {rate}, {info['n_differences']:,} of {info['n_pairs']:,} pairs differ."
    )
    return sentence, [_values(tests, n) for n in _largest(tests.edge_values["_statistic"][:, 0], confirmed(tests))]


def what_changed_most(network: Network | None, tests: Network | None) -> tuple[str, list[str]]:
    if tests is None:
        assert network is not None
        if len(network.groups) == 1 and "reference" not in network.info:
            return "With one group, nothing can change.", []
        scores = network.nodes()["rewiring"].to_numpy()
        names = [network.variables[n] for n in _largest(scores, scores > 0.0)]
        return (
            "Untested. These variables' edges differ most in the estimate."
            if names
            else "Untested. No variable's edges differ in the estimate.",
            names,
        )
    counts = np.bincount(tests.pairs[confirmed(tests)].ravel(), minlength=len(tests.variables))
    is_clear = (tests.node_values["_q_value"][0] <= tests.info["alpha"]) & (
        tests.info["p_value"] <= tests.info["alpha"]
    )
    leaders = _largest(tests.node_values["_rewiring"][0], is_clear | (counts > 0))
    if not len(leaders):
        return "No variable is rewired beyond chance.", []
    details = [
        f"{counts[n]} of its pairs differ{'s' * (int(counts[n]) == 1)}" if counts[n] else "many small changes"
        for n in leaders
    ]
    return "These variables' partial correlations differ most.", [
        f"{tests.variables[n]}: {detail}" for n, detail in zip(leaders, details, strict=True)
    ]


def confirmed(tests: Network) -> Bools:
    """The pairs that differ. None does unless the global test finds a difference."""
    found: Bools = (tests.edge_values["q_value"][:, 0] <= tests.info["alpha"]) & (
        tests.info["p_value"] <= tests.info["alpha"]
    )
    return found


def chosen_nodes(network: Network) -> list[str]:
    if "score" not in network.node_values:
        return []
    scores = network.node_values["score"][0]
    leaders = listing(network.variables[n] for n in _largest(scores, scores > 0.0))
    return [f"The penalty chose {np.count_nonzero(scores):,} variables{', led by ' * bool(leaders)}{leaders}."]


def tuning(network: Network) -> str:
    info = network.info
    penalties = ", ".join(f"{name} = {info[name]:g}" for name in ("lambda1", "lambda2") if name in info)
    rule = {"default": "the default rule", "n_edges": "the number of edges"}.get(
        name := info.get("selection", ""), name
    )
    return f"Chose {penalties} by {rule}, among {len(info['path'])} points." if name else f"Fitted at {penalties}."


def convergence(network: Network) -> list[str]:
    info = network.info
    proofs = [f"duality gap {info['dual_gap']:.1g}"] if info.get("dual_gap", np.inf) < np.inf else []
    if info.get("error_bound", np.inf) < np.inf and not info.get("refit"):
        proofs.append(f"every entry within {info['error_bound']:.1g} of the optimum")
    return [f"Converged{': ' * bool(proofs)}{', '.join(proofs)}."] * info.get("converged", False)


def _largest(sizes: np.ndarray, eligible: np.ndarray) -> Ints:
    places = np.flatnonzero(eligible)
    return places[np.argsort(-sizes[places], kind="stable")[:_MOST]]


def _name(network: Network, n: int) -> str:
    return " -- ".join(network.variables[i] for i in network.pairs[n])


def _values(network: Network, n: int) -> str:
    weights = network.weights[n]
    if len(weights) == 1:
        return f"{_name(network, n)}: {weights[0]:+.2f}"
    extremes = sorted({int(weights.argmin()), int(weights.argmax())})
    return f"{_name(network, n)}: " + ", ".join(f"{weights[k]:+.2f} in {network.groups[k]}" for k in extremes)
