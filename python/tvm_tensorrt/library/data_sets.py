"""Data sets, under the names and limits of a model file's inputs."""

from collections.abc import Mapping
from typing import Any

from ..compiler.calibration.data import DataSet, Progress
from ..compiler.options import check_calibration, parse
from ..importers import Model
from .ranges import bounds_of


def with_data_set(model: Model, options: Mapping[str, Any], progress: Progress) -> dict[str, Any]:
    """The options, with their `calibration` opened and checked."""
    source = options.get("calibration")
    check_calibration(parse(**options), source is not None)
    if source is None or isinstance(source, DataSet):
        return dict(options)
    return {**options, "calibration": open_data_set(model, source, options, progress)}


def open_data_set(
    model: Model, source: Any, options: Mapping[str, Any], progress: Progress
) -> DataSet:
    """Its batches are the smallest that the model and its ranges allow."""
    bounds = bounds_of(model, options.get("shape_ranges")).values()
    least = max((own[0][0] for own in bounds if own), default=1)
    return DataSet(source, model.inputs, least, progress)
