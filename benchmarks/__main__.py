"""Measures the targets that need no GPU, and prints them as tables."""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import tables

ROOT = Path(__file__).resolve().parents[1]
MODELS = ("resnet50", "mobilenetv2", "minilm", "dinov2")
EXPORTERS = ("dynamo", "torchscript")
NETWORKS = ("convolutional", "transformer")


@dataclass
class Environment:
    """A Python with one TVM generation, which runs each measurement in a new process."""

    python: str
    arguments: argparse.Namespace
    scratch: Path

    def __post_init__(self) -> None:
        self.about = self.run("common.describe")

    def run(self, function: str, *values: Any, **variables: str) -> Any:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("TVM_TENSORRT_")}
        fixed = {"TVM_TENSORRT_DRIVER": "bindings", "TOPHUB_LOCATION": "NONE"}
        fixed["TVM_TENSORRT_CACHE"] = "0"
        fixed |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TVM_NUM_THREADS"), "1")
        result = self.scratch / "result.json"
        command = [self.python, "-m", "benchmarks.worker", result, function]
        command.append(json.dumps(values, default=str))
        subprocess.run(command, env=inherited | fixed | variables, cwd=ROOT, check=True)
        return json.loads(result.read_text())

    def files(self, exporters: tuple[str, ...]) -> list[Path]:
        folder, models = self.arguments.folder, self.arguments.model or MODELS
        return [folder / f"{model}.{exporter}.onnx" for model in models for exporter in exporters]

    def engines(self) -> Iterator[dict[str, Any]]:
        yield from self.run("engines.measure_all", self.files(EXPORTERS), self.arguments.repeats)

    def scaling(self) -> Iterator[dict[str, Any]]:
        for network in NETWORKS:
            yield {"model": network, **self.run("scaling.measure", network, self.arguments.repeats)}

    def recurrent(self) -> Iterator[dict[str, Any]]:
        yield {"model": "LSTM", **self.run("recurrent.measure", self.arguments.repeats)}

    def pytorch(self) -> Iterator[dict[str, Any]]:
        yield from self.run(
            "pytorch.measure_all", self.arguments.model or [], self.arguments.repeats
        )

    def memory(self) -> Iterator[dict[str, Any]]:
        path = self.scratch / "large.onnx"
        for network in NETWORKS:
            weights = self.run("memory.write", network, path)
            sides = {side: self.run(f"memory.{side}", path) for side in ("ours", "theirs")}
            yield {"model": network, **weights, **sides}

    def large(self) -> Iterator[dict[str, Any]]:
        path = self.scratch / "large.onnx"
        weights = self.run("memory.write_large", path)
        ours = self.run("memory.ours", path)
        loaded = self.run("memory.loaded", path, TVM_TENSORRT_SIMULATE="1")
        yield {"model": "transformer", **weights, "ours": ours, "loaded": loaded}

    def _path_with_stand_in(self) -> str:
        folders = [self.run("soak.stand_in_folder", self.scratch), os.getenv("LD_LIBRARY_PATH")]
        return ":".join(filter(None, folders))

    def entries(self) -> Iterator[dict[str, Any]]:
        path = self._path_with_stand_in()
        yield from self.run("entries.measure_all", self.scratch, LD_LIBRARY_PATH=path)

    def soak(self) -> Iterator[dict[str, Any]]:
        path = self._path_with_stand_in()
        # Between them they reach TVM's pool, the simulator, and all of our own GPU memory.
        marks = self.run("soak.measure", ["Concat"], False, TVM_TENSORRT_SIMULATE="1")
        yield {"model": "`Concat` in TVM", "backend": "simulator", "marks": marks}
        marks = self.run("soak.measure", [], True, LD_LIBRARY_PATH=path)
        yield {"model": "one region", "backend": "stand-in", "marks": marks}

    def host(self) -> Iterator[dict[str, Any]]:
        preload = self.run("host.prepare", self.scratch)
        yield from self.run(
            "host.measure_all", self.files(EXPORTERS[:1]), self.scratch, LD_PRELOAD=preload
        )


def _export_missing(folder: Path, models: list[str]) -> None:
    missing = [m for m in models if any(not (folder / f"{m}.{e}.onnx").exists() for e in EXPORTERS)]
    if not missing:
        return
    needed = ("torch", "transformers", "onnxscript")
    if lacking := [name for name in needed if not importlib.util.find_spec(name)]:
        sys.exit(f"{folder} lacks {', '.join(missing)}. To export: pip install {' '.join(lacking)}")
    exporters = [f"--exporter={exporter}.onnx" for exporter in EXPORTERS]
    command = [sys.executable, "-m", "conformance.export", folder, *missing, *exporters]
    subprocess.run(command, cwd=ROOT, check=True)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--python", action="append", help="one for each TVM generation (default: this Python)")
    add("--only", action="append", choices=tables.PARTS, help="one part (default: all but large)")
    add("--model", action="append", help=f"one of the folder's (default: {', '.join(MODELS)})")
    add("--folder", type=Path, default=ROOT / "build/models", help="where the models are exported")
    add("--repeats", type=int, default=3, help="rounds of each timed build (default: 3)")
    add("--json", type=Path, help="also write every figure, and each plan's operations")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    arguments.folder = arguments.folder.resolve()
    return arguments


def main() -> None:
    arguments = _parse()
    parts = arguments.only or [part for part in tables.PARTS if part != "large"]
    if {"engines", "host"} & set(parts):
        _export_missing(arguments.folder, arguments.model or list(MODELS))
    results: dict[str, list[dict[str, Any]]] = {part: [] for part in ("environments", *parts)}
    with tempfile.TemporaryDirectory() as scratch:
        for python in arguments.python or [sys.executable]:
            python = os.path.abspath(python) if os.sep in python else python
            environment = Environment(python, arguments, Path(scratch))
            results["environments"].append(environment.about)
            generation = environment.about["generation"]
            for part in parts:
                print(f"{generation}: {part}", file=sys.stderr)
                for row in getattr(environment, part)():
                    results[part].append({"generation": generation, **row})
                    if arguments.json:
                        arguments.json.write_text(json.dumps(results, indent=1))
    print(tables.report(results))


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"failed: {' '.join(map(str, error.cmd))}")
