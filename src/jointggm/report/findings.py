"""What a result says, in plain words. `tests` is a comparison's network."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jointggm.arrays import Bools, Ints
from jointggm.errors import listing
from jointggm.results.network import PROBABLE, Network
from jointggm.results.records import Certificate, PermutationTest, PosteriorRecord

_MOST_EXAMPLES = 5
_RULES = {"default": "the default rule", "n_edges": "the number of edges"}
_NOT_TESTED = (
    "Untested. A penalty takes edges from a small group sooner than from a large one, so an edge that only some "
    "groups show is no evidence of a difference. A comparison tests that."
)


class Finding(NamedTuple):
    sentence: str
    examples: tuple[str, ...] = ()


def what_is_shared(network: Network) -> Finding:
    if network.is_difference:
        return Finding("This method estimates only what differs, and not what is shared.")
    if not network.n_edges:
        is_chosen = network.record.search is not None or network.record.posterior is not None
        return Finding("No edge stands out from noise." if is_chosen else "At these penalties there is no edge.")
    means = network.weights.mean(axis=1)
    strongest = _largest(np.abs(means), network.statuses() == "shared")
    return Finding(_sharing(network), tuple(f"{_name(network, n)}: {means[n]:+.2f}" for n in strongest))


def what_differs(network: Network | None, tests: Network | None) -> Finding:
    if tests is not None:
        return _tested(tests)
    assert network is not None
    changes = network.changes()
    if (contrast := network.record.contrast) is not None:
        sentence = (
            f"Untested. {network.n_edges:,} pairs have a {network.record.weight}, for {contrast.case!r} minus "
            f"{contrast.reference!r}. Chance alone makes estimates differ."
        )
        return Finding(sentence, tuple(_values(network, n) for n in _largest(changes, changes > 0.0)))
    if len(network.groups) == 1:
        return Finding("With one group, there is nothing to compare.")
    if (is_probable := probable_differences(network)) is None:
        return Finding(_NOT_TESTED)
    if not is_probable.any():
        return Finding(f"By the model, no pair differs with a probability of {PROBABLE:g} or more.")
    found = _count(is_probable.sum(), "pair differs", "pairs differ")
    sentence = f"By the model, {found} with a probability of {PROBABLE:g} or more."
    return Finding(sentence, tuple(_values(network, n) for n in _largest(changes, is_probable)))


def what_changed_most(network: Network | None, tests: Network | None) -> Finding:
    if tests is not None:
        return _rewired(tests)
    assert network is not None
    if network.is_difference:
        scores = network.nodes()["rewiring"].to_numpy()
        names = tuple(network.variables[n] for n in _largest(scores, scores > 0.0))
        subject = "These variables' edges differ most" if names else "No variable's edges differ"
        return Finding(f"Untested. {subject} in the estimate.", names)
    if len(network.groups) == 1:
        return Finding("With one group, nothing can change.")
    if (is_probable := probable_differences(network)) is None:
        return Finding("Untested.")
    ends = network.pairs[is_probable].ravel()
    counts = np.bincount(ends, minlength=len(network.variables))
    sizes = np.bincount(ends, network.changes()[is_probable].repeat(2), len(network.variables))
    leaders = tuple(
        f"{network.variables[n]}: {_differing_pairs(counts[n])}"
        for n in _largest(counts + sizes / (1.0 + sizes), counts > 0)
    )
    if not leaders:
        return Finding("No variable has a pair that probably differs.")
    return Finding("These variables have the most pairs that probably differ.", leaders)


def probable_differences(network: Network) -> Bools | None:
    """Those that the weights show too. None if the network has no probabilities."""
    is_probable = network.probable_differences()
    return None if is_probable is None else is_probable & (network.changes() > 0.0)


def confirmed(tests: Network) -> Bools:
    """The pairs that differ. None does unless the global test finds a difference."""
    test = test_of(tests)
    found: Bools = (tests.edge_values["q_value"][:, 0] <= test.alpha) & (test.p_value <= test.alpha)
    return found


def test_of(tests: Network) -> PermutationTest:
    assert tests.record.test is not None
    return tests.record.test


def chosen_nodes(network: Network) -> list[str]:
    if "score" not in network.node_values:
        return []
    scores = network.node_values["score"][0]
    leaders = listing(network.variables[n] for n in _largest(scores, scores > 0.0))
    ending = f", led by {leaders}" if leaders else ""
    return [f"The penalty chose {np.count_nonzero(scores):,} variables{ending}."]


def how_it_was_fitted(network: Network) -> list[str]:
    """The choice of edges or of penalties, and the convergence."""
    record = network.record
    if record.settings is None or record.certificate is None:
        return []
    if record.posterior is not None:
        return _sampling(record.posterior, record.certificate, int(np.count_nonzero(network.weights)))
    penalties = ", ".join(f"{name} = {value:g}" for name, value in record.settings.penalties().items())
    tuning = f"Fitted at {penalties}."
    if (search := record.search) is not None:
        rule = _RULES.get(search.selection, search.selection)
        tuning = f"Chose {penalties} by {rule}, among {len(search.path)} points."
    return [tuning, *_hidden_factors(record.parameters), *_convergence(record.certificate)]


def _hidden_factors(parameters: Mapping[str, Any]) -> list[str]:
    if "rank" not in parameters:
        return []
    if not any(parameters["rank"]):
        return [f"At mu = {parameters['mu']:g} there is no hidden factor."]
    rank = f"At mu = {parameters['mu']:g} the low-rank part has rank {_span(parameters['rank'])}"
    clear = f", of which {_span(parameters['n_factors'])} clear of noise" if "n_factors" in parameters else ""
    return [f"The edges are conditional on hidden factors. {rank}{clear}."]


def _span(counts: list[int]) -> str:
    return f"{min(counts)} to {max(counts)}" if min(counts) < max(counts) else str(counts[0])


def _sampling(posterior: PosteriorRecord, certificate: Certificate, n_edges: int) -> list[str]:
    if posterior.fdr is None:
        rule = f"a probability of {posterior.min_probability:g} or more"
    else:
        rule = f"the highest probabilities, up to a false discovery rate of {100 * posterior.fdr:g}%"
    n_false = posterior.expected_false_edges
    lines = [f"Kept the edges with {rule}."]
    if n_edges:
        lines[0] += f" Expected to be false: {n_false:,.1f} of {n_edges:,} ({n_false / n_edges:.0%})."
    if certificate.converged:
        lines.append(
            f"Converged: after {certificate.n_iter:,} sweeps, {posterior.n_chains} chains agree on "
            f"{math.floor(100 * posterior.agreement)}% of the likely edges."
        )
    return lines


def _convergence(certificate: Certificate) -> list[str]:
    if not certificate.converged:
        return []
    proofs = []
    if certificate.dual_gap is not None and certificate.dual_gap < math.inf:
        proofs.append(f"duality gap {certificate.dual_gap:.1g}")
    if certificate.error_bound is not None and certificate.error_bound < math.inf:
        proofs.append(f"every entry within {certificate.error_bound:.1g} of the optimum")
    return [f"Converged: {', '.join(proofs)}." if proofs else "Converged."]


def _sharing(network: Network) -> str:
    if "variability" in network.edge_values:
        n_common = np.count_nonzero(network.edge_values["population"][:, 0])
        n_varying = np.count_nonzero(network.edge_values["variability"][:, 0])
        return f"The population has {n_common:,} edges, and {n_varying:,} edges vary between subjects."
    if len(network.groups) == 1:
        return f"There is one group, with {_count(network.n_edges, 'edge', 'edges')}."
    counts = network.counts()
    everywhere = "both" if len(network.groups) == 2 else "all"
    sentence = (
        f"Of the {network.n_edges:,} pairs that are linked in any group, {counts['shared']:,} are linked in "
        f"{everywhere}, with one sign."
    )
    if "undecided" not in counts:
        return sentence
    if counts["shared"] == network.n_edges:
        return f"{sentence} None is undecided."
    claims = [_count(counts["specific"], "is specific to some groups", "are specific to some groups")]
    if counts["opposite"]:
        claims.append(_count(counts["opposite"], "has opposite signs", "have opposite signs"))
    undecided = _count(counts["undecided"], "is undecided", "are undecided")
    meaning = "the data do not show whether the groups differ there"
    return f"{sentence} Of the rest, {', '.join(claims)}, and {undecided}: {meaning}."


def _tested(tests: Network) -> Finding:
    test = test_of(tests)
    result = f"permutation test, p = {test.p_value:.2g}"
    if test.p_value > test.alpha:
        return Finding(
            f"No difference between the groups was found ({result}). That does not show that they are the same."
        )
    rate = f"a false discovery rate of {100 * test.alpha:g}%"
    if not test.n_differences:
        return Finding(f"The networks differ ({result}), but no single pair stands out at {rate}.")
    sentence = f"The networks differ ({result}). At {rate}, {test.n_differences:,} of {test.n_pairs:,} pairs differ."
    clearest = _largest(tests.edge_values["_statistic"][:, 0], confirmed(tests))
    return Finding(sentence, tuple(_values(tests, n) for n in clearest))


def _rewired(tests: Network) -> Finding:
    test = test_of(tests)
    counts = np.bincount(tests.pairs[confirmed(tests)].ravel(), minlength=len(tests.variables))
    is_clear = (tests.node_values["_q_value"][0] <= test.alpha) & (test.p_value <= test.alpha)
    leaders = _largest(tests.node_values["_rewiring"][0], is_clear | (counts > 0))
    if not len(leaders):
        return Finding("No variable is rewired beyond chance.")
    examples = [
        f"{tests.variables[n]}: {_differing_pairs(counts[n]) if counts[n] else 'many small changes'}" for n in leaders
    ]
    return Finding("These variables' partial correlations differ most, taken over all their pairs.", tuple(examples))


def _differing_pairs(count: int) -> str:
    return _count(count, "of its pairs differs", "of its pairs differ")


def _count(count: int, singular: str, plural: str) -> str:
    return f"{count:,} {singular if count == 1 else plural}"


def _largest(sizes: np.ndarray, eligible: np.ndarray) -> Ints:
    places = np.flatnonzero(eligible)
    return places[np.argsort(-sizes[places], kind="stable")[:_MOST_EXAMPLES]]


def _name(network: Network, n: int) -> str:
    return " -- ".join(network.variables[i] for i in network.pairs[n])


def _values(network: Network, n: int) -> str:
    weights = network.weights[n]
    if len(weights) == 1:
        return f"{_name(network, n)}: {weights[0]:+.2f}"
    extremes = sorted({int(weights.argmin()), int(weights.argmax())})
    return f"{_name(network, n)}: " + ", ".join(f"{weights[k]:+.2f} in {network.groups[k]}" for k in extremes)
