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


def test_files_as_their_authors_saved_them(shared, real_data):
    folder = shared / "data" / "as-saved"
    table, (X, y) = jg.read_table(sorted(folder.glob("*.xls"))), real_data("sachs")
    np.testing.assert_allclose(table.X, X[np.isin(y, ["cd3cd28", "pma"])])
    X, y = real_data("cni_adhd_subjects")
    np.testing.assert_allclose(
        jg.read_table(folder / "cni_timeseries_aal.csv", variables_in="rows").X, X[y == "adhd_01"]
    )
    table = jg.read_table(folder / "all_aml_train.gct", group_pattern="^[A-Z]+")
    assert table.X.shape == (38, 5857)
    assert table.y.value_counts().to_dict() == {"ALL": 27, "AML": 11}


@pytest.mark.parametrize(
    ("name", "group"), [("sachs", "pma"), ("sp500", "year2"), ("bfi", "male"), ("tcga_brca", "Luminal_A")]
)
def test_random_splits_of_one_group_seldom_differ(real_data, name, group):
    X, y = real_data(name, 40)
    rows, rng = X[y == group], np.random.default_rng(0)
    split = np.arange(len(rows)) < 0.3 * len(rows)
    results = [jg.compare(rng.permutation(rows), split, alpha=0.1, n_permutations=39) for _ in range(30)]
    assert sum(result.info["n_differences"] > 0 for result in results) <= 7
    assert sum(result.p_value <= 0.1 for result in results) <= 7
    assert np.median([jg.DifferentialClime().fit(rng.permutation(rows), split).network_.n_edges for _ in range(9)]) == 0


def test_patients_against_controls_by_subject(real_data):
    X, subjects = real_data("cni_adhd_subjects")
    result = jg.compare(X, [name.split("_")[0] for name in subjects], subjects=subjects)
    assert result.info["units"] == "subjects"
    assert 0.03 < (result.edges["p_value"] < 0.05).mean() < 0.08


def test_a_whole_array_of_tied_and_skewed_genes_has_a_network(real_data):
    assert jg.JointGraphicalLasso().fit(*real_data("singh_prostate")).network_.n_edges > 100
