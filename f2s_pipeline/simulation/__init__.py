"""Simulated people and scans, for the demo, the tests and the benchmarks."""
