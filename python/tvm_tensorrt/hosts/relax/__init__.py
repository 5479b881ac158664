"""Relax (apache-tvm). host.py gathers it; the executor needs no compiler."""
