"""What `bench` returns: its figures as JSON, as text and as a picture."""

import json
import os

from ...library.files import atomic_write
from .figures import Figures
from .plot import write_plot
from .text import render


class Benchmark(Figures):
    def save(self, path: str | os.PathLike) -> None:
        """Writes `to_dict()` as JSON."""
        with atomic_write(path) as partial:
            partial.write_text(json.dumps(self.to_dict(), indent=2, allow_nan=False) + "\n")

    def plot(self, path: str | os.PathLike) -> None:
        """Writes a .png, .svg or .pdf. Needs matplotlib."""
        write_plot(self, path)

    def __str__(self) -> str:
        return render(self)
