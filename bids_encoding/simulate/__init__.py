"""Simulated studies with a planted signal, for the demo, the tests and the benchmarks."""
