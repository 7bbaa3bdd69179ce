"""The two levels. Only this package knows both the files and the mathematics."""
