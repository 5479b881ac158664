"""One converter for each ONNX operator, written once for both generations of TVM."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):  # importing one registers its converters
    importlib.import_module(f"{__name__}.{_module.name}")
