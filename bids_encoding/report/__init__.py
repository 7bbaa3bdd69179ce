"""Figures and HTML reports, made from the output files alone."""
