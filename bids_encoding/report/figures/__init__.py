"""The group's figures. Each function yields those that the results support."""

from bids_encoding.report.figures import dependencies, geometry, heads, layers, quality, scores

FIGURES = (scores.draw, heads.draw, layers.draw, dependencies.draw, geometry.draw, quality.draw)
