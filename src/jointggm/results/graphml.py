"""GraphML, which Cytoscape, Gephi, igraph and networkx read."""

import re
from collections.abc import Iterator
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pandas as pd

_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TYPES = {"f": "double", "i": "int", "b": "boolean"}


def graphml(nodes: pd.DataFrame, edges: pd.DataFrame) -> bytes:
    """`nodes` starts with ``variable``, and `edges` with ``source`` and ``target``. Missing values are left out."""
    ids = {name: quoteattr(_legal(name)) for name in nodes["variable"]}
    # Cytoscape shows a node's name, and Gephi its label.
    nodes = nodes.rename(columns={"variable": "name"}).assign(label=nodes["variable"])
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">']
    for kind, table in [("node", nodes), ("edge", edges.iloc[:, 2:])]:
        lines += [
            f'<key id="{kind}{n}" for="{kind}" attr.name={quoteattr(_legal(title))} '
            f'attr.type="{_TYPES.get(dtype.kind, "string")}"/>'
            for n, (title, dtype) in enumerate(table.dtypes.items())
        ]
    lines.append('<graph edgedefault="undirected">')
    lines += [
        f"<node id={ids[name]}>{data}</node>" for name, data in zip(nodes["name"], _data("node", nodes), strict=True)
    ]
    lines += [
        f"<edge source={ids[source]} target={ids[target]}>{data}</edge>"
        for source, target, data in zip(edges["source"], edges["target"], _data("edge", edges.iloc[:, 2:]), strict=True)
    ]
    return "\n".join([*lines, "</graph>", "</graphml>", ""]).encode()


def _data(kind: str, table: pd.DataFrame) -> Iterator[str]:
    cells = np.full(table.shape, "", dtype=object)
    for n, (_, column) in enumerate(table.items()):
        values = column.dropna().tolist()
        texts = {} if column.dtype.kind in _TYPES else {text: escape(_legal(text)) for text in set(values)}
        cells[column.notna().to_numpy(), n] = [
            f'<data key="{kind}{n}">{texts.get(value, value)}</data>' for value in values
        ]
    return map("".join, cells)


def _legal(text: object) -> str:
    """XML has no way to hold most control characters, so they are spelled out."""
    return _FORBIDDEN.sub(lambda match: ascii(match[0])[1:-1], str(text))
