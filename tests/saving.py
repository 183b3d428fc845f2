"""What the tests of the readers share."""

import numpy as np
import pandas as pd

RNG = np.random.default_rng(0)

GENES = pd.DataFrame(
    RNG.lognormal(size=(12, 5)).round(4) * [1, 9, 2, 8, 1],
    [f"{n:03}" for n in range(12)],
    ["TP53", "ID1", "7157", "MYC", "β"],
)


def write(name, text):
    with open(name, "w", encoding="utf-8") as stream:  # noqa: PTH123
        stream.write(text)
    return name
