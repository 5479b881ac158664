"""The `tvm-tensorrt` command: runs a subcommand, and turns its errors into a few lines.

A subcommand is a module of this package with a docstring, `EXAMPLES`, `add_arguments(parser)` and
`run(args) -> int`. It imports TVM inside `run`, so that help is quick and needs none.
"""

import argparse
import importlib
import json
import os
import re
import signal
import sys
import textwrap
import threading
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

from ...errors import Error
from ...messages import gist
from ...runtime.status import own_version
from . import console, shapes

COMMANDS = ("compile", "check", "run", "explain", "inspect", "bench", "triton", "doctor")
EXAMPLES = """
tvm-tensorrt compile model.onnx -o model.so --shape x=1,3,224,224
tvm-tensorrt check model.onnx --shape x=1,3,224,224
tvm-tensorrt run model.so --inputs in.npz -o out.npz
"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # -1x3 and -1..1 are no flags

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\nSee `{self.prog} --help`.\n")


def _layout(description: str, examples: str) -> dict[str, Any]:
    return {
        "description": description,
        "epilog": "examples:\n" + textwrap.indent(examples.strip(), "  "),
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }


def make_parser() -> argparse.ArgumentParser:
    about = "Compile models with TVM and TensorRT, check them, and run them."
    parser = _Parser(prog="tvm-tensorrt", **_layout(about, EXAMPLES))
    parser.add_argument("--version", action="version", version=f"tvm-tensorrt {own_version()}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    parsers: list[argparse.ArgumentParser] = [parser]
    for name in COMMANDS:
        module = importlib.import_module(f"{__package__}.{name}")
        text = module.__doc__ or ""
        summary = text.partition("\n")[0]
        command = commands.add_parser(name, help=summary, **_layout(text, module.EXAMPLES))
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print the report as JSON")
        command.set_defaults(command=module.run, parser=command)
        parsers.append(command)
    for each in parsers:  # These two may stand before or after the subcommand.
        switch: dict[str, Any] = {"action": "store_true", "default": argparse.SUPPRESS}
        each.add_argument("-v", "--verbose", help="show tracebacks and TVM's warnings", **switch)
        each.add_argument("-q", "--quiet", help="show no progress", **switch)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 1 for a failure, or 2 for a mistake in the arguments."""
    parser = make_parser()
    try:
        words = shapes.rejoined(sys.argv[1:] if argv is None else argv)
        args = parser.parse_args(words, argparse.Namespace(verbose=False, quiet=False))
        if "command" not in args:
            parser.print_help(sys.stderr)
            return 2
        return _run(args)
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 1


def _run(args: argparse.Namespace) -> int:
    os.environ.setdefault("TOPHUB_LOCATION", "NONE")  # Relay would download tuning logs.
    # Ending by an exception removes half-written files.
    is_main = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(143)) if is_main else None
    try:
        with console.configured(args.quiet, args.verbose, args.json):
            status = args.command(args)
        sys.stdout.flush()
        return status
    except console.UsageError as error:
        args.parser.error(str(error))
        raise
    except KeyboardInterrupt:
        console.note("interrupted")
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if args.verbose:
            traceback.print_exc()
        message = _describe(error, args)
        console.note("error: " + message.replace("\n", "\n  "))
        if args.json:
            print(json.dumps({"error": message}, indent=2))
        return 1
    finally:
        if previous is not None:
            signal.signal(signal.SIGTERM, previous)


def _describe(error: Exception, args: argparse.Namespace) -> str:
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    subject = f"{args.model}: " if "model" in args else ""
    more = "" if args.verbose else "\nRun again with --verbose for the details."
    return f"{subject}{gist(error)}{more}"
