"""What commands print: reports on stdout, progress and warnings on stderr."""

import contextlib
import json
import logging
import re
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from ...errors import Error
from ...messages import count_of
from .quiet import hiding_tvm_warnings

_quiet = _as_json = False
_SECONDS_BETWEEN_LINES = 30
_steps: list[threading.Event] = []  # those under way; only the innermost counts aloud


class UsageError(Error):
    """A mistake in the arguments, for which the exit status is 2."""


@contextlib.contextmanager
def configured(quiet: bool, verbose: bool, wants_json: bool = False) -> Iterator[None]:
    """Unless `verbose`, our warnings take one line, and TVM's own are left out."""
    global _quiet, _as_json
    _quiet, _as_json = quiet, wants_json
    news = logging.getLogger("tvm_tensorrt")
    with warnings.catch_warnings(), contextlib.ExitStack() as stack:
        news.disabled = quiet
        if not verbose:
            warnings.showwarning = lambda message, *_, **__: warn(str(message))
            stack.enter_context(hiding_tvm_warnings())
        try:
            yield
        finally:
            _quiet = _as_json = news.disabled = False


def printable(text: str) -> str:
    """Names come from model files, so they must not steer the terminal."""
    return re.sub("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda m: ascii(m[0])[1:-1], text)


def say(text: str = "") -> None:
    """A part of the report as text, which --json leaves out."""
    if not _as_json:
        encoding = sys.stdout.encoding or "utf-8"
        print(printable(text).encode(encoding, "backslashreplace").decode(encoding))


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    note(f"warning: {text}")


def as_json(value: Any) -> None:
    """The whole report as data, which only --json prints."""
    if _as_json:
        print(json.dumps(value, indent=2))


@contextlib.contextmanager
def step(title: str) -> Iterator[None]:
    """Announces a step and counts its seconds: in place on a terminal, in new lines in a log."""
    if _quiet:
        yield
        return
    start, done, in_place = time.monotonic(), threading.Event(), sys.stderr.isatty()

    def show(end: str) -> None:
        if in_place:
            short = printable(title)[-60:]  # A line that wraps cannot be rewritten.
            print(f"\x1b[K{short} ... {time.monotonic() - start:.1f} s", end=end, file=sys.stderr)
            sys.stderr.flush()

    def tick() -> None:
        while not done.wait(0.5 if in_place else _SECONDS_BETWEEN_LINES):
            if _steps[-1] is not done:
                continue
            show("\r")
            if not in_place:
                note(f"{title} ... {time.monotonic() - start:.0f} s so far")

    show("\r")
    if not in_place:
        note(f"{title} ...")
    ticker = threading.Thread(target=tick, daemon=True)
    _steps.append(done)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
        _steps.remove(done)
        show("\n")


def table(rows: Sequence[Sequence[Any]], header: Sequence[str] = ()) -> str:
    lines = [[str(cell) for cell in row] for row in ([header] if header else []) + list(rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def summary(report: Any) -> str:
    """A partitioner's report in a few words."""
    offloaded = count_of(sum(len(region.operators) for region in report.regions), "operator")
    regions = count_of(len(report.regions), "TensorRT region")
    return f"{offloaded} in {regions}, {len(report.left_in_tvm) or 'none'} left in TVM"
