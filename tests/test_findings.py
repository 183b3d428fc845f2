"""What a result is said to show, for results whose every figure is known."""

import re

import numpy as np
import pytest

import jointggm as jg
from jointggm.report import findings
from jointggm.results.records import PermutationTest, Record

NAMES = list("abcde")
PAIRS = np.array([[0, 1], [0, 2], [1, 2], [2, 3], [3, 4]])
WEIGHTS = np.array([[0.1, 0.3], [-0.5, -0.4], [0.2, -0.2], [0.0, 0.6], [0.0, 0.9]])


def in_both(values):
    return np.column_stack([values, values])


def compared(p_value):
    edges = {"q_value": in_both([0.9, 0.9, 0.05, 0.01, 0.06]), "_statistic": in_both([1, 0, 9, 16, 8])}
    nodes = {"_q_value": in_both([0.9, 0.9, 0.01, 0.01, 0.04]).T, "_rewiring": in_both([1, 2, 7, 6, 3]).T}
    record = Record(test=PermutationTest(0.05, 499, "rows", False, p_value, 10, 2))
    return jg.Network(NAMES, ["u", "v"], PAIRS, WEIGHTS, edges, nodes, record)


def test_a_fit_names_what_is_strongest_and_only_probable_differences():
    probabilities = {"difference_probability": in_both([0.1, 0.1, 0.9, 0.99, 0.89])}
    network = jg.Network(NAMES, ["u", "v"], PAIRS, WEIGHTS, probabilities)
    shared = findings.what_is_shared(network)
    assert "2 are linked in both" in shared.sentence
    assert re.search(r"1 \w+ specific to some groups, 1 \w+ opposite signs, and 1 \w+ undecided", shared.sentence)
    assert shared.examples == ("a -- c: -0.45", "a -- b: +0.20")
    differs = findings.what_differs(network, None)
    assert "2 pairs differ" in differs.sentence
    assert differs.examples == ("c -- d: +0.00 in u, +0.60 in v", "b -- c: +0.20 in u, -0.20 in v")
    assert findings.what_changed_most(network, None).examples == (
        "c: 2 of its pairs differ",
        "d: 1 of its pairs differs",
        "b: 1 of its pairs differs",
    )


def test_a_comparison_names_what_is_clearest():
    differs = findings.what_differs(None, compared(0.05))
    assert "2 of 10 pairs differ" in differs.sentence
    assert [example[:6] for example in differs.examples] == ["c -- d", "b -- c"]
    leaders = findings.what_changed_most(None, compared(0.05)).examples
    assert [example[0] for example in leaders] == list("cdeb")
    assert leaders[2] == "e: many small changes"


@pytest.mark.parametrize("finding", [findings.what_differs, findings.what_changed_most])
def test_nothing_is_confirmed_unless_the_global_test_finds_a_difference(finding):
    tests = compared(0.052)
    assert not findings.confirmed(tests).any()
    assert finding(None, tests).sentence.startswith("No ")
    assert not finding(None, tests).examples
