import errno
import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jointggm as jg
from jointggm.analysis import Analysis
from jointggm.cli import main, outputs
from jointggm.inference import permutations
from jointggm.io import results
from jointggm.runtime import checkpoints, memory

FILES = ["edges.csv", "network.graphml", "network.npz", "nodes.csv", "path.csv", "report.html", "run.json"]


@pytest.fixture
def table(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(small[0], columns=list("abcdefg")).assign(dose=np.array(["low", "mid", "high"])[small[1]])
    frame.to_csv("data.csv", index=False)
    return frame


def fit(options=""):
    return main(f"fit data.csv --group dose --lambda1 0.1 --lambda2 0.05 --compare no --out out {options}".split())


def contents():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("", {}),
        (
            "--method cooperative --weights 1 2 3 --tol 1e-6",
            {"penalty": "cooperative", "weights": [1, 2, 3], "tol": 1e-6},
        ),
        (
            "--method fused --scale none --weights equal --jobs 1",
            {"penalty": "fused", "scale": None, "weights": "equal"},
        ),
        (
            "--method chain --order low mid high --no-fuse-diagonal",
            {"penalty": "chain", "order": ["low", "mid", "high"], "fuse_diagonal": False},
        ),
        ("--penalty-weights weights.csv", {"penalty_weights": 3 * np.eye(7, k=1) + 3 * np.eye(7, k=-1)}),
    ],
)
def test_fit_writes_what_python_computes(table, capsys, options, settings):
    X = table.drop(columns="dose")
    pd.DataFrame(settings.get("penalty_weights"), X.columns, X.columns).to_csv("weights.csv")
    assert fit(options) == 0
    expected = jg.JointGraphicalLasso(lambda1=0.1, lambda2=0.05, **settings).fit(X, table["dose"]).network_
    assert sorted(contents()) == FILES
    pd.testing.assert_frame_equal(pd.read_csv("out/edges.csv"), expected.edges(), check_dtype=False)
    pd.testing.assert_frame_equal(pd.read_csv("out/nodes.csv"), expected.nodes(), check_dtype=False)
    pd.testing.assert_frame_equal(jg.Network.load("out/network.npz").edges(), expected.edges())
    record = json.loads(contents()["run.json"])
    assert record["fit"]["converged"]
    assert record["inputs"][0] == {"path": "data.csv", "sha256": results.checksum(Path("data.csv"))}
    assert "135 rows of 7 variables in 3 groups" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("co-hub --q inf --lambda2 0.3", jg.JointGraphicalLasso(penalty="co-hub", q=np.inf, lambda2=0.3)),
        ("perturbed-node --lambda2 0.1", jg.JointGraphicalLasso(penalty="perturbed-node", lambda2=0.1)),
        ("simone --coupling group --rule or", jg.JointNeighborhoodSelection(coupling="group", rule="or")),
        ("mns --lambda2 0.01", jg.MixedNeighborhoodSelection(lambda2=0.01)),
        ("density-ratio --features polynomial --degree 2", jg.DensityRatio(features="polynomial", degree=2)),
        ("clime", jg.Clime()),
        ("simule --epsilon 0.2", jg.Simule(epsilon=0.2)),
        ("diff-clime --reference mid", jg.DifferentialClime(reference="mid")),
        ("diff-clime --textbook", jg.DifferentialClime(symmetric=False)),
    ],
    ids=str,
)
def test_every_method_on_two_chosen_groups(table, capsys, options, model):
    command = f"fit data.csv --group dose --groups mid high --lambda1 0.1 --out out --method {options}"
    assert main(command.split()) == 0
    rows = table[table["dose"] != "low"]
    expected = model.set_params(lambda1=0.1).fit(rows.drop(columns="dose"), rows["dose"]).network_
    pd.testing.assert_frame_equal(pd.read_csv("out/edges.csv"), expected.edges(), check_dtype=False)
    pd.testing.assert_frame_equal(pd.read_csv("out/nodes.csv"), expected.nodes(), check_dtype=False)
    assert expected.groups[0] in capsys.readouterr().out


def test_a_difference_of_three_groups_names_the_way_out(table, capsys):
    command = "fit data.csv --group dose --method diff-clime --lambda1 0.1 --out out"
    assert main(command.split()) == 2
    assert "have 3: 'high', 'low', 'mid'. Name their column with --group, and pick two" in capsys.readouterr().err


def test_a_new_user_types_only_the_group(table, capsys):
    assert main(["fit", "data.csv", "--group", "dose", "--out", "out"]) == 0
    X, y = table.drop(columns="dose"), table["dose"]
    network = jg.JointSpikeSlab().fit(X, y).network_
    pd.testing.assert_frame_equal(pd.read_csv("out/edges.csv"), network.edges(), check_dtype=False)
    pd.testing.assert_frame_equal(pd.read_csv("out/differences.csv"), jg.compare(X, y).edges, check_dtype=False)
    said = capsys.readouterr().out
    assert f"{network.counts()['undecided']} are undecided" in said
    assert f"Expected to be false: {network.info['posterior']['expected_false_edges']:.1f} of" in said
    assert "chains agree" in said
    assert set(contents()) == {*FILES, "differences.csv", "contrasts.csv", "rewiring.csv", "comparison.npz"} - {
        "path.csv"
    }


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ("--fdr 0.1", "spike-slab"),
        ("--correlation spearman --bootstrap 3", "spike-slab"),
        ("--selection default", "group"),
        ("--lambda2 0.1", "group"),
        ("--edges 5", "group"),
        ("--refit", "group"),
        ("--weights equal", "group"),
        ("--scale pooled", "group"),
    ],
)
def test_an_option_of_the_penalised_methods_means_group(table, options, method):
    assert main(f"fit data.csv --group dose --compare no --out out {options}".split()) == 0
    assert json.loads(contents()["run.json"])["method"] == method
    assert ("path.csv" in contents()) == (method == "group")
    assert ("stability" in pd.read_csv("out/edges.csv")) == ("--bootstrap" in options)


def test_the_recorded_command_names_every_decision_and_repeats_the_run(table, capsys):
    table.assign(who=np.arange(135) // 5).to_csv("data.csv", index=False)
    typed = ["fit", "data.csv", "--group", "dose", "--subject", "who", "--out", "out"]
    assert main(typed) == 0
    assert "variation within subjects. --level overrides this." in capsys.readouterr().out
    before = contents()
    command = json.loads(before["run.json"])["command"]
    assert command == ["jointggm", *typed, "--method", "spike-slab", "--level", "within", "--autocorrelation", "no"]
    assert main(command[1:]) == 0
    assert contents()["edges.csv"] == before["edges.csv"]
    assert json.loads(contents()["run.json"])["command"] == command


@pytest.mark.parametrize(
    "text",
    [
        "a,b\nd,c\n",
        "gene 1;gene 2;score\nA;b;0,9\nb;a;0,9\nc;d;0,5\nc;zz;0,7\n",
        "a\tbinds\tb\nc\tbinds\td\ne\tbinds\te\n",
    ],
)
def test_known_pairs_are_weights_of_zero(table, capsys, text):
    Path("known.txt").write_text(text)
    assert fit("--known-pairs known.txt") == 0
    assert "name 2 pairs" in capsys.readouterr().out
    weights = np.ones((7, 7))
    weights[[0, 1, 2, 3], [1, 0, 3, 2]] = 0.0
    model = jg.JointGraphicalLasso(lambda1=0.1, lambda2=0.05, penalty_weights=weights)
    expected = model.fit(table.drop(columns="dose"), table["dose"]).network_
    pd.testing.assert_frame_equal(pd.read_csv("out/edges.csv"), expected.edges(), check_dtype=False)


def test_known_pairs_of_other_variables_are_refused(table, capsys):
    Path("known.csv").write_text("x,y\nz,a\n")
    assert fit("--known-pairs known.csv") == 2
    assert "needs two columns with names of the variables, such as 'a', 'b'" in capsys.readouterr().err


def test_a_lasso_does_not_call_a_lost_edge_a_difference(table, capsys):
    assert fit() == 0
    assert "specific" in set(pd.read_csv("out/edges.csv")["status"])
    assert "no evidence of a difference" in capsys.readouterr().out
    assert b'"specific"' not in contents()["report.html"]


@pytest.mark.parametrize(("owner", "step"), [(outputs, "render"), (outputs, "_figures")])
def test_the_tables_are_safe_whatever_a_picture_does(table, monkeypatch, capsys, owner, step):
    with monkeypatch.context() as patch:
        patch.setattr(owner, step, lambda *arguments, **more: 1 / 0)
        assert fit("--figures svg") == 2
    assert "tables are safe" in capsys.readouterr().err
    assert set(contents()) == set(FILES) - {"report.html"}
    assert main(["report", "out"]) == 0
    assert sorted(contents()) == FILES


def test_a_failed_write_does_not_lose_the_finished_work(table, monkeypatch):
    command = ["fit", "data.csv", "--group", "dose", "--out", "out"]
    monkeypatch.setattr(checkpoints, "QUIET_SECONDS", 0.0)

    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(results, "write_csv", full)
        assert main(command) == 2
    monkeypatch.setattr(Analysis, "fit", pytest.fail)
    monkeypatch.setattr(permutations, "_permute_some", pytest.fail)
    assert main(command) == 0
    assert not Path("out/.jointggm-progress").exists()


def test_tables_that_would_not_fit_are_refused_before_the_test(table, monkeypatch, capsys):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 1500))).add_prefix("v")
    rows.assign(dose=np.arange(20) % 2).to_csv("data.csv", index=False)
    monkeypatch.setattr(memory, "available", lambda: 2e8)
    assert main(["compare", "data.csv", "--group", "dose", "--out", "out"]) == 2
    assert "The table of all pairs of 1,500 variables needs" in capsys.readouterr().err


def test_a_fit_imports_no_scikit_learn(tmp_path):
    code = "import sys; from jointggm.cli import main; sys.exit(main(sys.argv[1:]) or 'sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, "demo", "--out", tmp_path], check=True, capture_output=True)


def test_compare_and_fit_do_not_replace_each_other(table, capsys):
    command = "compare data.csv --group dose --groups low mid --reference mid --permutations 39 --seed 3 --out"
    assert main([*command.split(), "out"]) == 0
    rows = table[table["dose"] != "high"]
    expected = jg.compare(rows.drop(columns="dose"), rows["dose"], reference="mid", n_permutations=39, random_state=3)
    pd.testing.assert_frame_equal(pd.read_csv("out/differences.csv"), expected.edges, check_dtype=False)
    assert json.loads(contents()["run.json"])["comparison"]["p_value"] == expected.p_value
    before = contents()
    assert fit() == 2
    assert "another command" in capsys.readouterr().err
    assert contents() == before


def test_report_redraws_a_saved_run_and_keeps_the_rest(table):
    assert fit("--compare yes --bootstrap 10") == 0
    assert {"stability", "difference_lower"} < set(pd.read_csv("out/edges.csv"))
    before = contents()
    Path("out/report.html").unlink()
    assert main(["report", "out"]) == 0
    assert contents() == before
    Path("about.csv").write_text("name,kind\n" + "".join(f"{name},k{name < 'd'}\n" for name in "gfedcba"))
    assert main(["report", "out", "--nodes", "about.csv", "--color", "kind", "--figures", "svg"]) == 0
    assert b"kTrue" in contents()["report.html"]
    assert contents()["edges.csv"] == before["edges.csv"]
    assert contents()["networks.svg"].startswith(b"<?xml")


def test_no_label_steers_a_path_or_a_spreadsheet(table):
    table.rename(columns={"a": "=a"}).replace({"dose": {"low": "../../x", "mid": "..\\\\x"}}).to_csv(
        "data.csv", index=False
    )
    assert fit("--matrices") == 0
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "out"]
    names = sorted(name for name in contents() if name.startswith("matrix_"))
    assert len(names) == 3
    matrix = pd.read_csv(Path("out", names[0]), index_col=0)
    assert list(matrix.columns) == list(matrix.index) == ["'=a", *"bcdefg"]
    np.testing.assert_allclose(matrix, jg.Network.load("out/network.npz").stack().to_dense()[0])
    assert pd.read_csv("out/edges_by_group.csv").columns[1].startswith("'=a -- ")


def test_published_matrices(table, capsys):
    matrices = {label: rows.drop(columns="dose").corr() for label, rows in table.groupby("dose")}
    for label, matrix in matrices.items():
        matrix.to_csv(f"{label}.csv")
    command = "fit mid.csv low.csv --lambda1 0.1 --lambda2 0.05 --out out"
    assert main(command.split()) == 2
    assert "correlation matrix, not samples. Give the size of its sample with --n-samples" in capsys.readouterr().err
    assert main([*command.split(), "--n-samples", "40", "25"]) == 0
    rows = table[table["dose"] != "high"]
    expected = jg.JointGraphicalLasso(lambda1=0.1, lambda2=0.05).fit(rows.drop(columns="dose"), rows["dose"])
    pd.testing.assert_frame_equal(pd.read_csv("out/edges.csv"), expected.network_.edges(), check_dtype=False)


def test_demo(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path / "a" / "b")]) == 0
    assert "total_phenols -- flavanoids" in capsys.readouterr().out
    assert len(jg.Network.load(tmp_path / "a" / "b" / "network.npz").groups) == 3


def test_an_unconverged_fit_says_so(table, capsys):
    assert fit("--max-iter 1") == 0
    assert "did not converge" in capsys.readouterr().out
    assert json.loads(contents()["run.json"], parse_constant=pytest.fail)["fit"]["converged"] is False


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--lambda1 -1", "--lambda1 must be"),
        ("--method simule", "--lambda2 does not apply to --method simule"),
        ("--fdr 0.1", "--fdr does not apply to --method group"),
        ("--groups low top", "--groups names 'top'"),
        ("--method chain", "needs --order"),
        ("--group a", "Column 'a' has a different value in every row"),
        ("--penalty-weights absent.csv", "absent.csv: No such file"),
        ("--out data.csv/results", "--out must be a folder"),
    ],
)
def test_an_error_is_one_line_and_changes_nothing(table, capsys, options, message):
    fit()
    before = contents()
    capsys.readouterr()
    assert fit(options) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert contents() == before


def test_a_rerun_replaces_only_our_own_files(table, capsys):
    fit()
    Path("out/notes.txt").write_text("mine")
    before = contents()
    assert fit("--lambda1 0.2") == 0
    assert [name for name in sorted(before) if contents()[name] != before[name]] == FILES
    Path("out/edges.csv").write_text("annotated")
    before = contents()
    assert fit() == 2
    assert "'edges.csv'" in capsys.readouterr().err
    assert contents() == before


@pytest.mark.parametrize("name", FILES)
def test_a_stranger_with_one_of_our_names_is_kept(table, name):
    Path("out").mkdir()
    Path("out", name).write_text("{}")
    assert fit() == 2
    assert contents() == {name: b"{}"}


@pytest.mark.parametrize(
    ("owner", "step", "call"), [(os, "fsync", 2), *((Path, "rename", n) for n in (0, 3, 7, 9, 12))]
)
def test_a_failure_while_writing_leaves_the_earlier_results(table, monkeypatch, capsys, owner, step, call):
    fit()
    before, real, calls = contents(), getattr(owner, step), iter(range(100))

    def failing(*arguments):
        if next(calls) == call:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(owner, step, failing)
    assert fit("--lambda1 0.2") == 2
    assert "No space left" in capsys.readouterr().err
    assert contents() == before


def test_users_text_stays_text(table, capsys):
    names = {"a": "=1+1", "b": "@cmd", "c": "\x1b[2Jc", "d": "-5", "e": 'ü,"e"'}
    table.rename(columns=names).replace({"dose": {"low": "+low()", "mid": "\x1b[2J"}}).to_csv("data.csv", index=False)
    assert fit() == 0
    assert "\x1b" not in capsys.readouterr().out
    assert pd.read_csv("out/nodes.csv")["variable"][:5].tolist() == ["'=1+1", "'@cmd", "\x1b[2Jc", "-5", 'ü,"e"']
    assert "'+low()" in set(pd.read_csv("out/edges.csv")["group"])
    assert jg.Network.load("out/network.npz").variables[0] == "=1+1"


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_progress_shows_on_a_terminal_and_ctrl_c_keeps_the_results(table):
    import termios

    fit()
    before = contents()
    rng = np.random.default_rng(0)
    pd.DataFrame(rng.normal(size=(30, 1500)).cumsum(axis=1).round(3)).to_csv("slow.csv", index=False)
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [sys.executable, "-m", "jointggm", "fit", "slow.csv", "--lambda1", "0.001", "--out", "out"]
    with subprocess.Popen(command, stdout=terminal, stderr=terminal) as process:
        try:
            shown = b""
            while b"Fitting" not in shown:
                assert select.select([screen], [], [], 120)[0], shown
                shown += os.read(screen, 4096)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert b"Traceback" not in os.read(screen, 4096)
    assert contents() == before


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "jointggm", "fit", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--lambda1" in run.stdout
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "jointggm.cli" in imported
    assert not imported & {"numpy", "scipy", "numba", "pandas", "sklearn"}
