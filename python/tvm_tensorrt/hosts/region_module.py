"""What both code generators make of a region."""

import contextvars
import dataclasses
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

from .. import runtime
from ..compiler.emit import region_graph
from ..compiler.precision import products_of
from ..compiler.region_spec import RegionSpec
from ..ir.context import setting
from ..ir.graph import Product
from ..ir.program import Program
from ..ir.work import Work

Notes = dict[str, tuple[list[Product], Work]]
_stand_ins: contextvars.ContextVar[Mapping[str, Any]] = contextvars.ContextVar("stand_ins")
_products: contextvars.ContextVar[Notes] = contextvars.ContextVar("products")
_is_deferred = contextvars.ContextVar("is_deferred", default=False)


def deferring_builds() -> AbstractContextManager:
    """Meanwhile regions get no plan. Their first call builds one, or finds it in the cache."""
    return setting(_is_deferred, True)


def standing_in(modules: Mapping[str, Any]) -> AbstractContextManager:
    """Meanwhile the code generators give these runtime modules, by symbol, and build nothing."""
    return setting(_stand_ins, modules)


def noting_products() -> AbstractContextManager[Notes]:
    """Gives the products and the work of the regions that are built meanwhile, by symbol."""
    return setting(_products, {})


def region_module(function: Any, read: Callable[[Any], Program], **options: Any) -> Any:
    """A region's runtime module, with its engine built wherever TensorRT can do that here.

    ``options`` are checked ones, which win over those that the region was partitioned with.
    """
    symbol = str(function.attrs["global_symbol"])
    if (module := _stand_ins.get({}).get(symbol)) is not None:
        return module
    settings = RegionSpec.of(function)
    settings = dataclasses.replace(
        settings, options=dataclasses.replace(settings.options, **options)
    )
    graph = region_graph(symbol, read(function), settings)
    if (noted := _products.get(None)) is not None:
        noted[symbol] = products_of(graph), graph.work
    module = runtime.create_module(graph)
    if not _is_deferred.get():
        module["build"]()
    return module
