"""Relay (TVM 0.19). host.py gathers it; the adapter and the executors need no compiler."""
