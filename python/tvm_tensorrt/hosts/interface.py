"""What the rest of the package may ask of a generation of TVM."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Mapping
    from pathlib import Path

    from ..compiler.options import Options
    from ..ir.program import Operator, Program, Value
    from ..operators.padded import PaddingBuilder
    from .detection import ExecutorKind
    from .executor import Executor


class Host(Protocol):
    """Implemented by the modules relay/host.py and relax/host.py. `mod` is TVM's IRModule."""

    generate_code: Any  # what TVM calls as `ext.tensorrt`, to make runtime modules of regions
    IMPORTS_SYMBOL: str  # under which a library holds what `packed_imports` returns

    # Importing

    def builder(self) -> PaddingBuilder:
        """A new writer of one module, for the ONNX importer."""

    def signature(self, mod: Any) -> tuple[list[tuple[str, Any]], Any]:
        """The name and TVM's type of each parameter of main, and the type of its result."""

    # Partitioning

    def partition(self, mod: Any, params: Mapping[str, Any] | None, options: Options) -> Any:
        """A copy in which the supported operators form regions."""

    def inline(self, mod: Any, symbols: Collection[str]) -> Any:
        """A copy in which these regions are TVM's again."""

    def annotate(self, mod: Any, name: str, key: str, text: str) -> Any:
        """A copy in which one of the `host_functions` has this attribute."""

    def infer_types(self, mod: Any) -> Any:
        """The module with a type on every expression, which reading it needs."""

    def regions(self, mod: Any) -> dict[str, Any]:
        """Each region's function, by symbol."""

    def host_functions(self, mod: Any) -> dict[str, Any]:
        """The functions that are no regions, and may call them."""

    def region_program(self, function: Any) -> Program:
        """A region's function as operators."""

    def host_programs(self, mod: Any, function: Any) -> Iterable[Program]:
        """A host function as operators, in as many programs as it has straight runs."""

    def operator_key(self, operator: Operator) -> str:
        """A name that is the same before partitioning, inside a region, and outside it."""

    # Building

    def build(self, mod: Any, target: Any) -> Any:
        """Compiles with TVM's usual steps, and returns what they return."""

    def runtime_module(self, built: Any) -> tuple[ExecutorKind, Any]:
        """The executor that runs what `build` returned, and the module that holds its regions."""

    def packed_imports(self, module: Any) -> Any:
        """The bytes that an export stores for a runtime module: their count, then themselves."""

    def executor(self, built: Any, device: Any = None) -> Executor:
        """Runs what `build` returned, by default on the CPU."""

    def in_memory(self, built: Any) -> Executor:
        """The same on the CPU, with the very modules that were built and not with copies."""

    # Reproducing a mismatch

    def read_main(self, mod: Any) -> tuple[Any, Program]:
        """The module as it was read, and the whole of its main as one program."""

    def write_part(self, main: Any, params: Mapping[Value, Any], part: Program) -> Any:
        """A function of some of main's operators, whose `params` stand for those values."""

    def save_module(self, mod: Any, folder: Path) -> None:
        """Writes files that `load_module` reads, among them module.txt for people to read."""

    def load_module(self, folder: Path) -> Any:
        """The inverse of `save_module`."""
