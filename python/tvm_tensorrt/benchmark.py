"""Keeps running the reproduce.py scripts that `check` wrote in release 0.1.0.

They import modules that have since moved. This is the first of those, so it provides the rest.
"""

import sys

from . import compiler
from .hosts import api, installed_host
from .ir import graph
from .tools.bench import agreement

vars(compiler).update(build=api.build, run=api.run)
for name, module in {
    "benchmark.agreement": agreement,
    "checking.storage": installed_host(),
    "graph": graph,
}.items():
    sys.modules[f"{__package__}.{name}"] = module  # type: ignore[assignment]
