"""Which way round a table is, and which column names its rows."""

import numpy as np
import pandas as pd
import pytest
from saving import GENES, write

from jointggm import InputError, read_table

pytestmark = pytest.mark.usefixtures("in_a_folder")


def words(count, letters="ABCDEFGHIKLMNPRSTUVWZ", lengths=(3, 7)):
    rng = np.random.default_rng(count)
    return ["".join(rng.choice(list(letters), rng.integers(*lengths))) for _ in range(count)]


def numbered(pattern, count):
    return [pattern.format(n + 1) for n in range(count)]


def named_table(rows, columns):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(len(rows), len(columns))).round(4), rows, columns)


SAVERS = {
    "pandas": lambda frame: write("a.csv", frame.to_csv()),
    "R": lambda frame: write("a.txt", frame.to_csv(sep="\t")[1:]),
    "indented": lambda frame: write("a.csv", "".join("," + line for line in frame.to_csv().splitlines(True))),
    "Parquet": lambda frame: frame.to_parquet("a.parquet") or "a.parquet",
}


@pytest.mark.parametrize("saver", SAVERS)
@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        (words(1200), ["liver", "lung", "heart", "skin"]),
        (words(40), numbered("T{}", 6)),
        (words(20), numbered("AML_{}", 30)),
        (numbered("G{}", 1200), numbered("AML_{}", 6)),
        ([word.title() for word in words(1200)], numbered("wt_{}", 3) + numbered("ko_{}", 3)),
        (numbered("ENSG{:011}", 5), words(8)),
        (numbered("{}_s_at", 30), words(8)),
        (numbered("gene{}", 30), numbered("x{}", 6)),
        (numbered("g{}", 30), numbered("s{}", 6)),
        (numbered("{}7", 1200), numbered("GSM{}", 6)),
    ],
)
def test_rows_named_like_genes_are_never_taken_for_samples(saver, rows, columns):
    path = SAVERS[saver](named_table(rows, columns))
    with pytest.raises(InputError, match=r"rows named .* `variables_in`"):
        read_table(path)
    assert read_table(path, variables_in="rows").X.shape == (len(columns), len(rows))


@pytest.mark.parametrize("columns", [numbered("q{}", 6), numbered("S{}", 6), list(GENES)])
@pytest.mark.parametrize(
    "rows",
    [
        range(1200),
        numbered("{}3", 1200),
        numbered("P{}", 1200),
        numbered("sub-{:02}", 40),
        [f"TCGA-{word}-01" for word in words(1200)],
        words(1200, "ACGT", (16, 17)),
        words(1200, "0123456789abcdef", (24, 25)),
        pd.date_range("2020-01-01", periods=1200),
        [word.title() for word in words(50)],
    ],
)
def test_an_index_of_samples_needs_no_option(rows, columns):
    assert read_table(SAVERS["pandas"](named_table(rows, columns))).X.shape == (len(rows), len(columns))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s1,s2,s3\n1.5,2,3\n4.5,5,6\n", {"#1": [1.5, 2, 3], "#2": [4.5, 5, 6]}),
        ("s1,s2,s3\n1,2,3\n4,5,6\n", {"#1": [1, 2, 3], "#2": [4, 5, 6]}),
        ("mz,s2,s3\n1.5,2,3\n4.5,5,6\n", {"1.5": [2, 3], "4.5": [5, 6]}),
    ],
)
def test_a_first_sample_is_not_taken_for_the_names_of_rows(text, expected):
    assert read_table(write("a.csv", text), variables_in="rows").X.to_dict("list") == expected


@pytest.mark.parametrize(
    ("title", "rows", "columns", "ignore"),
    [
        ("id", words(1500, lengths=(4, 12)), numbered("Q{}", 10), []),
        ("", words(18), numbered("PC{}", 6), []),
        ("date", numbered("2020-01-{:02}", 28), numbered("cell_{}", 8), []),
        ("ResponseId", numbered("R_{}x", 30), numbered("control{}", 6), []),
        ("ID", numbered("NP_{:02}", 30), ["age", "bmi", "sbp"], []),
        ("region", numbered("P{}", 19), ["a", "b", "c"], ["region"]),
    ],
)
def test_surveys_and_recordings_are_not_taken_for_genes(title, rows, columns, ignore):
    path = SAVERS["pandas"](named_table(rows, columns).rename_axis(title))
    assert read_table(path, ignore=ignore).X.shape == (len(rows), len(columns))


@pytest.mark.parametrize(("title", "copies"), [("V1", 1), ("entrez", 3)])
def test_whole_numbers_beside_fractions_name_the_rows(title, copies):
    frame = named_table(7157 + np.arange(12) // copies, ["V2", "V3", "V4"]).rename_axis(title)
    table = read_table(SAVERS["pandas"](frame), variables_in="rows")
    assert (table.X.shape, table.X.columns[0]) == ((3, 12), "7157")
