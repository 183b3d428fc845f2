"""Checks on third parties' data, which the project does not hold. They run with --shared=FOLDER."""

import json

import numpy as np
import pytest
from oracles import PENALTIES

import jointggm as jg


@pytest.mark.parametrize("number", range(9))
def test_agrees_with_the_authors_r_packages(shared, real_data, number):
    case = json.loads((shared / "reference" / "r_packages.json").read_text())[number]
    X, y = real_data(case["data"], case["first_columns"])
    X = X.copy()
    for label in np.unique(y):
        X[y == label] = (X[y == label] - X[y == label].mean(axis=0)) / X[y == label].std(axis=0)
    model = getattr(jg, case["estimator"])(**case["parameters"]).fit(X, y)
    np.testing.assert_allclose(getattr(model, case["attribute"]), case["value"], atol=case["tolerance"], rtol=0)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(("scale", "lambda1"), [("group", 0.1), ("group", 0.02), ("pooled", 0.2)])
def test_nearly_singular_brain_scans(real_data, penalty, scale, lambda1):
    X, y = real_data("cni_adhd_subjects")
    subjects = list(np.unique(y)[::10])
    X, y = X[np.isin(y, subjects)], y[np.isin(y, subjects)]
    model = jg.JointGraphicalLasso(penalty=penalty, lambda1=lambda1, lambda2=0.02, scale=scale, order=subjects)
    found = model.fit(X, y).network_.stack("precision").to_dense()
    best = model.set_params(tol=1e-5).fit(X, y).network_.stack("precision").to_dense()
    assert np.abs(found - best).max() < 1e-3
    np.linalg.cholesky(found)


def test_repeated_and_absent_gene_names_are_made_distinct(shared):
    table = jg.read_table(shared / "data" / "khan_srbct.csv.gz", "group")
    assert table.X.shape == (83, 2308)
    assert table.X.columns.is_unique
    assert "44255 (2)" in table.X


@pytest.mark.filterwarnings("ignore::jointggm.EstimateWarning")
@pytest.mark.parametrize("model", [jg.Clime(), jg.Simule(), jg.DifferentialClime()], ids=repr)
@pytest.mark.parametrize("lambda1", [0.4, 0.25])
def test_linear_programs_on_nearly_singular_brain_scans(real_data, model, lambda1):
    X, y = real_data("cni_adhd_subjects", 50)
    chosen = np.isin(y, ["adhd_01", "control_01"])
    assert model.set_params(lambda1=lambda1).fit(X[chosen], y[chosen]).converged_


def test_a_difference_with_many_degenerate_pivots(real_data):
    model = jg.DifferentialClime(lambda1=0.25, symmetric=False).fit(*real_data("tcga_brca", 120))
    assert model.converged_
    assert model.n_iter_ < 10_000
