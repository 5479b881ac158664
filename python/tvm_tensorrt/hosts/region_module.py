"""What both code generators make of a region."""

import dataclasses
from typing import Any

from .. import runtime
from ..compiler.emit import region_graph
from ..compiler.region_spec import RegionSpec
from ..ir.program import Program


def region_module(symbol: str, program: Program, function: Any, **options: Any) -> Any:
    """A region's runtime module, with its engine built wherever TensorRT can do that here.

    ``options`` are checked ones, which win over those that the region was partitioned with.
    """
    settings = RegionSpec.of(function)
    settings = dataclasses.replace(
        settings, options=dataclasses.replace(settings.options, **options)
    )
    module = runtime.create_module(region_graph(symbol, program, settings))
    module["build"]()
    return module
