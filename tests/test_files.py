"""The files of a genomicist, a neuroimager and a psychologist."""

import anndata
import numpy as np
import pandas as pd
import pyreadstat
import pytest
import scipy.sparse
from saving import GENES, RNG, write

from jointggm import InputError, read_table
from jointggm.io import blocks

pytestmark = pytest.mark.usefixtures("in_a_folder")

SHEET = pd.DataFrame({"age": np.arange(40, 52), "sample": GENES.index, "type": ["NA", "01", "1"] * 4})
ITEMS = pd.DataFrame(RNG.integers(1, 6, (30, 3)) * 1.0, columns=["q1", "q2", "q3"])


def gct(about=False):
    body = GENES.T.reset_index(names="Name")
    body.insert(1, "Description", "about")
    lines = body.to_csv(sep="\t", index=False).splitlines(True)
    margin = ["\t".join(["type", "na", *SHEET["type"]]) + "\n"] * about
    return write("a.gct", "".join(["#1.3\n5\t12\t1\t1\n" if about else "#1.2\n5\t12\n", lines[0], *margin, *lines[1:]]))


def h5ad():
    obs = SHEET.set_index(GENES.index).astype({"type": "category"})
    anndata.AnnData(scipy.sparse.csr_matrix(GENES), obs, pd.DataFrame(index=GENES.columns)).write_h5ad("a.h5ad")
    return "a.h5ad"


MATRICES = {
    "genes in rows": lambda: write("a.tsv", GENES.T.to_csv(sep="\t", index_label="gene")),
    "R's genes in rows": lambda: write("a.txt", GENES.T.to_csv(sep="\t")[1:]),
    "samples in rows": lambda: write("a.csv", GENES.to_csv(index_label="name")),
    "GCT": gct,
    "AnnData": h5ad,
    "Parquet": lambda: GENES.to_parquet("a.parquet") or "a.parquet",
    "Excel": lambda: GENES.T.to_excel("a.xlsx", startrow=2, startcol=1) or "a.xlsx",
}


@pytest.mark.parametrize("kind", MATRICES)
def test_a_sheet_in_another_order_is_joined_by_name(kind):
    extra = pd.DataFrame({"age": [1], "sample": ["stray"], "type": ["1"]})
    pd.concat([SHEET[1:][::-1], extra]).to_csv("sheet.csv", index=False, sep=";")
    table = read_table(MATRICES[kind](), "Type", samples="sheet.csv", covariates=["age"])
    pd.testing.assert_frame_equal(table.X, GENES[1:].reset_index(drop=True))
    assert table.y.tolist() == SHEET["type"][1:].tolist()
    assert table.covariates["age"].tolist() == SHEET["age"][1:].tolist()
    assert "not in the sheet: '000'" in " ".join(table.notes)
    assert "not in the data: 'stray'" in " ".join(table.notes)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gct(about=True),
        h5ad,
        lambda: write("a.csv", pd.concat([SHEET.set_index("sample")[["type"]].T, GENES.T]).to_csv()),
        lambda: (
            np.savez("a.npz", X=GENES, type=SHEET["type"].to_numpy(str), variables=GENES.columns.to_numpy(str))
            or "a.npz"
        ),
        lambda: GENES.assign(type=SHEET["type"].to_numpy()).to_excel("a.xlsx", index=False) or "a.xlsx",
    ],
)
def test_a_file_may_hold_its_own_groups(make):
    table = read_table(make(), "type")
    pd.testing.assert_frame_equal(table.X, GENES.reset_index(drop=True))
    assert table.y.tolist() == SHEET["type"].tolist()


def test_variables_are_chosen_after_the_logarithm():
    logs = np.log2(GENES.reset_index(drop=True))
    table = read_table(gct(), group_pattern=r"^0(\d)", log=True, top=2)
    pd.testing.assert_frame_equal(table.X, logs.loc[:, logs.var().rank() > 3])
    assert table.y.tolist() == ["0"] * 10 + ["1"] * 2
    table = read_table(gct(), variables=["myc", "TP53", "none"])
    assert list(table.X) == ["MYC", "TP53"]
    assert "'none'" in table.notes[-1]


SERIES = {f"sub-{n}": RNG.normal(size=(20 + n, 4)).round(4) for n in (1, 2, 10, 11)}
WRITERS = {
    "TSV": lambda name, rows: (
        pd.DataFrame(rows, columns=["#1", "#2", "#3", "#4"])
        .iloc[:, RNG.permutation(4)]
        .to_csv(f"{name}.tsv", sep="\t", index=False)
    ),
    "1D": lambda name, rows: np.savetxt(f"{name}.1D", rows, header="#1\t#2\t#3\t#4", comments=""),
    "1D with comments": lambda name, rows: np.savetxt(
        f"{name}.1D", rows, header="made by a tool with many words\nn = 4", fmt="%10.4f"
    ),
    "no header": lambda name, rows: np.savetxt(f"{name}.csv", rows, delimiter=","),
    "regions in rows": lambda name, rows: np.savetxt(f"{name}.csv", rows.T, delimiter=","),
    "NumPy": lambda name, rows: np.save(f"{name}.npy", rows),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_folder_of_subjects(tmp_path, kind):
    for name, rows in SERIES.items():
        WRITERS[kind](f"{name}_task-rest_run-1", rows)
    write("participants.tsv", "participant_id\tdx\tage\nsub-11\tb\t9\nsub-01\ta\tn/a\nsub-10\ta\t8\nsub-02\tb\t7\n")
    table = read_table(tmp_path, "dx", covariates="age")
    for subject, label, name in [("sub-01", "a", "sub-1"), ("sub-02", "b", "sub-2"), ("sub-10", "a", "sub-10")]:
        np.testing.assert_allclose(table.X[table.subjects == subject].sort_index(axis=1), SERIES[name])
        assert set(table.y[table.subjects == subject]) == {label}
    assert table.covariates["age"].isna().sum() == 21
    assert read_table(tmp_path).y.value_counts()["sub-10_task-rest_run-1"] == 30


def test_files_are_matched_by_name_whatever_its_case():
    table = read_table([write("a.csv", "x,Y,z\n1.5,2,3\n4,5,6\n"), write("b.csv", " y ;X\n7,5;8\n9;0\n")])
    np.testing.assert_array_equal(table.X[["x", "Y", "z"]], [[1.5, 2, 3], [4, 5, 6], [8, 7.5, np.nan], [0, 9, np.nan]])
    assert table.y.tolist() == ["a", "a", "b", "b"]
    assert "Absent from some files, and so missing there: 'z'." in table.notes


def questionnaire():
    frame = ITEMS.assign(
        sex=[1.0, 2.0] * 14 + [-99, 1], remark=["fine", ""] * 15, participant_id=RNG.permutation(30) + 100
    )
    frame.loc[3, "q2"] = -99
    return frame


@pytest.mark.parametrize("name", ["q.csv", "q.xlsx", "q.sav", "q.parquet"])
def test_a_questionnaire(name):
    frame = questionnaire()
    {
        "q.csv": lambda: frame.to_csv(name, index=False, float_format="%g"),
        "q.xlsx": lambda: frame.to_excel(name, index=False),
        "q.sav": lambda: pyreadstat.write_sav(frame, name),
        "q.parquet": lambda: frame.to_parquet(name),
    }[name]()
    for settings, column in [({"group": "sex"}, "sex"), ({"ignore": "sex"}, "q2")]:
        with pytest.raises(InputError, match=f"-99 in '{column}' .* `missing` -99"):
            read_table(name, **settings)
    table = read_table(name, "sex", missing=[-99])
    pd.testing.assert_frame_equal(table.X, frame[list(ITEMS)].replace(-99, np.nan).drop(28).reset_index(drop=True))
    assert table.y[:2].tolist() == ["1", "2"]
    for part in ("text: 'remark'", "identifiers: 'participant_id'", "1 rows that have no 'sex'"):
        assert part in " ".join(table.notes)
    assert read_table(name, "sex", missing=[]).X["q2"].min() == -99


def test_spss_declares_its_own_codes_and_labels():
    labels = {"sex": {1: "male", 2: "female"}, "q1": {1: "never", 5: "always"}}
    pyreadstat.write_sav(
        questionnaire(), "q.sav", variable_value_labels=labels, missing_ranges={"q2": [-99], "sex": [-99]}
    )
    table = read_table("q.sav", "sex")
    assert table.y[:2].tolist() == ["male", "female"]
    assert table.X.isna().sum().to_dict() == {"q1": 0, "q2": 1, "q3": 0}


def workbook():
    with pd.ExcelWriter("two.xlsx") as writer:
        ITEMS.to_excel(writer, sheet_name="first", index=False)
        ITEMS.to_excel(writer, sheet_name="second", index=False)
    return "two.xlsx"


@pytest.mark.parametrize(
    ("make", "message", "way_out"),
    [
        (workbook, "'first', 'second'. Choose one with `sheet`", {"sheet": "second"}),
        (MATRICES["genes in rows"], "`variables_in`", {"variables_in": "rows"}),
        (
            lambda: write("a.csv", "0.5,0.2,0.9\n0.1,0.7,0.3\n"),
            "no header, 2 rows and 3 columns",
            {"variables_in": "columns"},
        ),
        (
            lambda: write("a.csv", "5,71,20\n" + "1,2,3\n" * 4),
            "names or data. Say which with `header`",
            {"header": True},
        ),
        (lambda: write("a.csv", "a,b\n1,2\nrefused,3\n4,1\n"), "'refused' on line 3", {"missing": ["refused"]}),
        (lambda: write("a.csv", "a,b\n12%,2\n15%,3\n"), "'12%' on line 2", {"ignore": ["a"]}),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(make, message, way_out):
    with pytest.raises(InputError, match=message):
        read_table(make())
    assert len(read_table(make(), **way_out).X) > 1


@pytest.mark.parametrize("name", ["a.xlsx", "a.sav", "a.parquet", "a.npy", "a.npz", "a.h5ad", "a.gct"])
def test_a_damaged_file_is_named(name):
    with pytest.raises(InputError, match=name):
        read_table(write(name, "not what its name says"))


def test_nothing_is_unpickled_and_sizes_are_checked_first(monkeypatch):
    np.save("a.npy", np.array([[{}]]))
    with pytest.raises(InputError, match="pickle"):
        read_table("a.npy")
    monkeypatch.setattr(blocks, "MAX_CELLS", 10)
    with pytest.raises(InputError, match="60 cells, and the limit"):
        read_table(h5ad())


def test_a_repeated_sample_in_the_sheet_is_refused():
    pd.concat([SHEET, SHEET[:1].assign(type="other")]).to_csv("sheet.csv", index=False)
    with pytest.raises(InputError, match="'000' more than once"):
        read_table(gct(), "type", samples="sheet.csv")


@pytest.mark.parametrize("names", [[f"S{n}" for n in range(12)], list(range(1, 13))])
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("title", ["id", "sample"])
def test_row_numbers_never_join_a_sheet(names, first, title):
    GENES.assign(id=names).iloc[:, [5, 0, 1]].set_axis(range(first, first + 12)).to_csv("a.csv")
    SHEET.drop(columns="sample").assign(**{title: names})[::-1].set_axis(range(first, first + 12)).to_csv("sheet.csv")
    if title == "sample" and names[0] == 1:
        with pytest.raises(InputError, match="a column of the same name"):
            read_table("a.csv", "type", samples="sheet.csv")
    else:
        assert read_table("a.csv", "type", samples="sheet.csv").y.tolist() == SHEET["type"].tolist()


@pytest.mark.parametrize("prefix", ["", "sub-0"])
def test_a_files_subject_is_not_its_session_or_a_running_number(tmp_path, prefix):
    for subject, session in [(1, 1), (2, 1), (3, 2), (4, 1), (5, 1)]:
        write(f"sub-0{subject}_ses-{session}.csv", f"a,b\n{subject}.5,1\n2,3\n")
    lines = [f"{order + 1}\t{prefix}{subject}\t{'PC'[subject < 3]}\n" for order, subject in enumerate([3, 4, 1, 2])]
    write("participants.tsv", "order\tid\tdx\n" + "".join(lines))
    table = read_table(tmp_path, "dx")
    assert dict(zip(table.X["a"][::2], table.y[::2], strict=True)) == {1.5: "C", 2.5: "C", 3.5: "P", 4.5: "P"}


@pytest.mark.parametrize(
    ("values", "declared", "code"),
    [
        ([18, 80, -99], None, -99),
        ([1, 5, -9, -8], None, -9),
        ([1, 5, 8, 9], None, 9),
        ([-2, 2, -9], None, -9),
        ([1, 5, -99, 999], [-99], 999),
    ],
)
def test_codes_do_not_hide(values, declared, code):
    pd.DataFrame({"a": values * 3, "b": ([9, 9, 8, 10] * 3)[: 3 * len(values)]}).to_csv("a.csv", index=False)
    with pytest.raises(InputError, match=f"^{code} in 'a' looks like a code"):
        read_table("a.csv", missing=declared)


def test_codes_apply_to_groups_and_covariates_however_they_are_written():
    questionnaire().assign(age=[-99.0, *range(30, 88, 2)]).to_csv("q.csv", index=False)
    table = read_table("q.csv", "sex", covariates="age", missing=[-99])
    assert set(table.y) == {"1.0", "2.0"}
    assert table.covariates["age"].min() == 30


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        (",gene,s1,s2\n1,TP53,1.5,2\n2,MYC,3,4\n", {"variables_in": "rows"}, {"TP53": [1.5, 2], "MYC": [3, 4]}),
        ("0 0 0\n" + "1.5 2.5 3.5\n" * 4, {}, {f"#{n}": [0, *[n + 0.5] * 4] for n in (1, 2, 3)}),
        ("a,b,race\n" + '1.5,2.5,"1,2"\n' * 3, {"ignore": "race"}, {"a": [1.5] * 3, "b": [2.5] * 3}),
        ("Study 1, wave 2, May\na,b,c,d\n" + "1,2,3,4\n" * 3, {}, {name: [n + 1] * 3 for n, name in enumerate("abcd")}),
        (
            'q1,q2\nWho?,Why?\n"{""ImportId"":""1""}","{""ImportId"":""2""}"\n' + "1,2\n" * 6,
            {},
            {"q1": [1] * 6, "q2": [2] * 6},
        ),
        ("name,a,b\nx,1,2\ny,3,6\nMean,2,4\n", {}, {"a": [1, 3], "b": [2, 6]}),
    ],
)
def test_awkward_layouts(text, settings, expected):
    assert read_table(write("a.csv", text), **settings).X.to_dict("list") == expected


def test_a_stray_quotation_mark_loses_no_rows():
    rows = [f"{n}.5\t2\tfine\n" for n in range(30)]
    rows[3], rows[6] = '1\t2\t"great\n', '1\t2\tok"\n'
    with pytest.raises(InputError, match="quotation mark near line 5"):
        read_table(write("a.tsv", "a\tb\tremark\n" + "".join(rows)))


def test_any_parquet_index_is_row_names():
    for index in (["eid"], ["eid", "type"]):
        GENES.assign(eid=RNG.permutation(12), type=SHEET["type"].to_numpy()).set_index(index).to_parquet("a.parquet")
        assert list(read_table("a.parquet", "type").X) == list(GENES)


def test_an_array_is_matched_to_bare_labels_by_position():
    np.save("a.npy", GENES)
    assert (
        read_table("a.npy", "type", samples=write("y.csv", SHEET[["type"]].to_csv(index=False))).y.tolist()
        == SHEET["type"].tolist()
    )


@pytest.mark.parametrize("kind", ["genes in rows", "R's genes in rows", "GCT", "Excel"])
def test_a_sample_in_a_column_can_be_ignored(kind):
    SHEET.to_csv("sheet.csv", index=False)
    table = read_table(MATRICES[kind](), "type", samples="sheet.csv", ignore=["003", "myc"])
    pd.testing.assert_frame_equal(table.X, GENES.drop(index="003", columns="MYC").reset_index(drop=True))
    assert table.y.tolist() == SHEET["type"].drop(3).tolist()


def test_an_ignored_column_may_hold_anything_and_be_in_one_file_only():
    paths = [
        write("a.csv", "gene,chr,s1,s2\nA,1,1.5,2\nB,X,3,4\nC,2,5,7\n"),
        write("b.csv", "gene,s3\nA,8\nB,9\nC,1\n"),
    ]
    assert read_table(paths, variables_in="rows", ignore=["chr", "s2"]).X["A"].tolist() == [1.5, 8]


def test_what_is_ignored_does_not_decide_the_way_round():
    with pytest.raises(InputError, match="`variables_in`"):
        read_table(MATRICES["genes in rows"](), ignore="003")
    with pytest.raises(InputError, match="a sample only where samples are columns"):
        read_table(MATRICES["samples in rows"](), ignore="003")


def test_files_of_unknown_kinds_in_a_folder_are_named(tmp_path):
    for name in ("a.csv", "b.csv", "c.data", "d", ".DS_Store", "Thumbs.db", "a.csv~", "README.md"):
        write(name, ITEMS.to_csv(index=False))
    (tmp_path / "old.csv").mkdir()
    table = read_table(tmp_path)
    assert set(table.y) == {"a", "b"}
    assert table.notes[0].endswith("not a table's: 'c.data', 'd'.")


@pytest.mark.parametrize(
    ("pattern", "groups"),
    [
        ("^(.+?)/", "ill ill well well"),
        ("ill|well", "ill ill well well"),
        ("^[a-z]+", "ill ill well well"),
        (r"\d+", "1 2 10 11"),
    ],
)
def test_a_pattern_sees_subfolders_where_names_do_not_tell(tmp_path, pattern, groups):
    for folder, (name, rows) in zip(["ill", "ill", "well", "well"], SERIES.items(), strict=True):
        (tmp_path / folder / "wave9").mkdir(parents=True, exist_ok=True)
        np.save(f"{folder}/wave9/{name}.npy", rows)
    table = read_table(tmp_path, group_pattern=pattern)
    assert dict(zip(table.subjects, table.y, strict=True)) == dict(zip(SERIES, groups.split(), strict=True))


def test_a_stray_nine_among_counts_is_a_count():
    counts = np.random.default_rng(0).negative_binomial(1, np.linspace(0.1, 0.6, 60), (300, 60))
    counts[:, 59] = np.append(9, counts[1:, 59].clip(max=5))
    pd.DataFrame(counts).add_prefix("gene").to_csv("a.csv", index=False)
    np.testing.assert_array_equal(read_table("a.csv").X, counts)


def test_codes_in_the_first_column_are_counted_too():
    pd.DataFrame({"a": [1, -99, 3, 2] * 3, "b": [2, 4, -99, 1] * 3}).to_csv("a.csv", index=False)
    assert "Took 6 cells of '-99' as missing." in read_table("a.csv", missing=[-99]).notes
