"""Measurements behind the figures in the docs. Run them from the checkout, with `python -m`."""
