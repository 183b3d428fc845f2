"""Files as users really save them."""

import gzip

import numpy as np
import pytest

from jointggm import InputError, read_table
from jointggm.io import delimited
from jointggm.io.matrices import read_matrix

ROWS = [["01", "1.5", "-2"], ["1", "0.25", "3"], ["NA", "4", "5.125"]] * 2
CLEAN = "\n".join(map(",".join, [["group", "Größe", "b"], *ROWS])) + "\n"
LINES = CLEAN.splitlines()


def with_row_names(corner):
    return "\n".join([corner + LINES[0], *(f"{n},{line}" for n, line in enumerate(LINES[1:]))])


def read(tmp_path, content, name="data.csv", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(tmp_path / name, **{"group": "group"} | options)


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": "\n".join("  " + line.replace(",", "   ") for line in LINES),
    "spaces after commas": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in LINES),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "title rows": "My study,,\nExported 2026-01-05\n\n" + CLEAN,
    "empty rows": CLEAN.replace("3\n", "3\n,,\n\n") + "\n\n",
    "empty columns": "\n".join("," + line.replace(",", ",,", 1) for line in LINES),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator but for the header": LINES[0] + "\n" + ",\n".join(LINES[1:]) + ",\n",
    "row numbers": with_row_names(","),
    "R's short header": with_row_names(""),
    "header case": CLEAN.replace("group", " Group "),
    "totals": CLEAN + "Total,11.5,12.25\n",
    "typographic minus": CLEAN.replace("-", "−"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_read_like_the_clean_file(tmp_path, name):
    table = read(tmp_path, VARIANTS[name])
    assert table.X.to_dict("list") == {"Größe": [1.5, 0.25, 4] * 2, "b": [-2, 3, 5.125] * 2}
    assert table.y.tolist() == ["01", "1", "NA"] * 2


def test_utf8_is_never_taken_for_another_encoding(tmp_path):
    table = read(tmp_path, CLEAN.replace("NA", "的犊涣悼"))
    assert (table.X.columns[0], table.y[2]) == ("Größe", "的犊涣悼")


def test_gzip(tmp_path):
    assert read(tmp_path, gzip.compress(VARIANTS["tabs"].encode()), "data.tsv.gz").X.shape == (6, 2)
    with pytest.raises(InputError, match="not a whole gzip file"):
        read(tmp_path, gzip.compress(CLEAN.encode())[:-9], "data.csv.gz")


def test_what_was_changed_is_said(tmp_path):
    table = read(tmp_path, ",id,a,a,,a (2),none\n" + "r,s,1,2,3,4,\n" * 3, group=None, ignore=["ID"])
    assert list(table.X) == ["a", "a (3)", "#5", "a (2)"]
    assert table.y is None
    for name in ("'ID'", "'none'", "row names", "'#5'", "'a (3)'"):
        assert name in " ".join(table.notes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (LINES[0], "no rows"),
        (b"PK\x03\x04\x00\x00\x81\x8d", "not CSV or TSV text"),
        (CLEAN.replace("group", "class"), "no column 'group'. The columns are 'class', 'Größe', 'b'"),
        (CLEAN.replace(",b", ",group"), "2 columns are named 'group'"),
        ("\n" + CLEAN.replace("0.25", "<0.3", 1), "'Größe' has the text '<0.3' on line 4"),
        (CLEAN.replace("-2", "(2)").replace(",3", ",(3.5)"), r"'b' has the text '\(2\)' on line 2"),
        (CLEAN.replace("-2", "2-").replace(",3", ",3.5-"), "'b' has the text '2-' on line 2"),
        (CLEAN.replace("0.25", "inf", 1), "'Größe' is infinite on line 3"),
        (CLEAN.replace("0.25", "0,25", 1), "Line 3 of .* has more cells"),
        (CLEAN.replace("1.5", "1,5,5", 1), "line 2"),
        (CLEAN.replace("NA", "na", 1), "both 'na' and 'NA'"),
        ("group,a\nx,1\ny,2\nz,3", "different value in every row"),
        ("group\ta\tb\n" + "x\t1,234\t5\n" * 3, "'1,234' could mark decimals or thousands"),
        ("group;a;b\n" + "x;1.234;567\n" * 3, "'1.234' could mark decimals or thousands"),
    ],
)
def test_problems_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_options_settle_what_is_ambiguous(tmp_path):
    assert read(tmp_path, "group\ta\n" + "x\t1,234\n" * 3, decimal=",").X["a"].tolist() == [1.234] * 3
    assert list(read(tmp_path, CLEAN.replace("Größe", "身長").encode("shift_jis"), encoding="shift_jis").X) == [
        "身長",
        "b",
    ]


def test_the_limit_counts_decompressed_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="limit"):
        read(tmp_path, gzip.compress(CLEAN.encode() * 100), "data.csv.gz")


@pytest.mark.parametrize(
    "content", ["01,b\n1,inf\ninf,2\n", ",01,b\n01,1,Inf\nb,Inf,2\n", "01;b\nb;inf;2\n01;1,0;inf\n"]
)
def test_matrices(tmp_path, content):
    (tmp_path / "matrix.csv").write_text(content)
    matrix = read_matrix(tmp_path / "matrix.csv")
    assert matrix.loc[["01", "b"], ["01", "b"]].to_numpy().tolist() == [[1, np.inf], [np.inf, 2]]
