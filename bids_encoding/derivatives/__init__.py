"""The one place that names, writes and reads the output files."""
