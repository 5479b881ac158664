"""Benchmarks. docs/performance.md describes those that need no GPU."""
