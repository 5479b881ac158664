"""Benchmarks. docs/reference/results.md describes those that need no GPU."""
