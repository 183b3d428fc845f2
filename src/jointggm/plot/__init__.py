"""Figures for a paper. Each takes a `Network` or a fitted estimator, accepts ``ax=``, and returns the figure."""

from jointggm.errors import needing

needing("matplotlib", "Drawing figures")

from jointggm.plot.charts import heatmaps, path, ranking  # noqa: E402
from jointggm.plot.graphs import difference, networks  # noqa: E402

__all__ = ["difference", "heatmaps", "networks", "path", "ranking"]
