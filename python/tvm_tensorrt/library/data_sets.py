"""Data sets, under the names and limits of a model file's inputs."""

import contextlib
from collections.abc import Mapping
from typing import Any

from ..compiler.calibration.data import DataSet, Progress
from ..compiler.options import check_calibration, parse
from ..errors import ModelError
from ..importers import Model
from ..ir.option_schema import QUANTIZED
from ..runtime.exchange import to_numpy
from .ranges import bounds_of


def with_data_set(model: Model, options: Mapping[str, Any], progress: Progress) -> dict[str, Any]:
    """The options, with their `calibration` opened and checked. For fp16, examples will do."""
    source, parsed = options.get("calibration"), parse(**options)
    if source is None and model.examples and parsed.use_fp16 and parsed.precision not in QUANTIZED:
        with contextlib.suppress(ModelError):  # as from `torch.empty`, they are no real inputs
            call = {name: to_numpy(x) for name, x in model.examples.items()}
            source = open_data_set(model, [call], options, progress)
            source.is_example = parsed.max_error is None
            options = {**options, "calibration": source}
    check_calibration(parsed, source is not None)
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
