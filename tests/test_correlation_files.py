"""Files of correlations, as papers print them."""

import pandas as pd
import pytest
from saving import write

from jointggm import InputError, read_correlations

pytestmark = pytest.mark.usefixtures("in_a_folder")


@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c\na,1,0.45,-0.2\nb,0.45,1,0.1\nc,-0.2,0.1,1\n",
        "Table 2\n\nVariable,1,2,3\na,—,,\nb,.45**,—,\nc,−.20*,.10,—\n",
        "Variable,M,SD,1,2\na,3.1,0.9,(.85),\nb,2.2,1.1,.45,(.80)\nc,4.0,0.7,-.2,.1\n",
        "a;b;c\n1;0,45;-0,2\n;1;0,1\n;;1\n",
        "\ta\tb\tc\na\t1\nb\t.45\t1\nc\t-.2\t.1\t1\n",
    ],
)
def test_published_correlations(text):
    (matrix,) = read_correlations(write("men.csv", text)).values()
    pd.testing.assert_frame_equal(
        matrix, pd.DataFrame([[1, 0.45, -0.2], [0.45, 1, 0.1], [-0.2, 0.1, 1]], list("abc"), list("abc"))
    )


@pytest.mark.parametrize(
    "text",
    [
        "1\n0.45,1\n-0.2,0.1,1\n",
        "1,,\n0.45,1,\n-0.2,0.1,1\n",
        "# Correlations among the scales in wave 2\n\n1.00\n .45 1.00\n-.20  .10 1.00\n",
        "Table 2\n1\n0,45;1\n-0,2;0,1;1\n",
        "—\n.45**\t—\n−.20*\t.10\t—\nNote. * p < .05\n",
        "1 .45 -.2\n  1 .1\n    1\n",
        "1,.45,-.2\nNA,1,.1\nNA,NA,1\n",
        "a,1\nb,.45,1\nc,-.2,.1,1\n",
    ],
)
def test_a_triangle_needs_no_header(text):
    (matrix,) = read_correlations(write("men.txt", text)).values()
    names = list("abc") if text[0] == "a" else ["#1", "#2", "#3"]
    pd.testing.assert_frame_equal(matrix, pd.DataFrame([[1, 0.45, -0.2], [0.45, 1, 0.1], [-0.2, 0.1, 1]], names, names))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".45\n.2 .3\n.1 .1 .5\n", r"diagonal .* left out"),
        ("1\n.4,1\n.2,.1,1\n.3,.2,.1\n", "line 4 should have 4 entries, but it has 3"),
        ("1\nNA,1\n.2,.1,1\n", "line 2 should have 2 entries"),
        ("1\n.4,1\n.2,ns,1\n.3,.2,.1,1\n", "'ns' on line 3"),
    ],
)
def test_a_flaw_in_a_bare_triangle_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read_correlations(write("men.txt", text))


@pytest.mark.parametrize(
    "text",
    [
        "Variable,(1),(2),(3)\n(1) a,,.3,.2\n(2) b,,,.4\n(3) c,,,\n",
        "Variable,1.,2.,3.\n1. a,,.3,.2\n2. b,,,.4\n3. c,,,\n",
        "wave,2001,2002,2003\na,,.3,.2\nb,,,.4\nc,,,\n",
        "120\n1,.3,.2\n.3,1,.4\n.2,.4,1\n",
        ",a,b,c\na,1\nb,.3,1\nc,.2,.4,1\nNote. N = 120; * p < .05; ** p < .01; *** p < .001\n",
    ],
)
def test_numbers_around_a_matrix_are_not_its_entries(text):
    (matrix,) = read_correlations(write("men.csv", text)).values()
    assert matrix.to_numpy().tolist() == [[1, 0.3, 0.2], [0.3, 1, 0.4], [0.2, 0.4, 1]]
