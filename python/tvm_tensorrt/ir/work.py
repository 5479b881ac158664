"""How much a region computes and stores. These are counts, and no times."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass, field

from ..messages import count_of


@dataclass(frozen=True)
class Counts:
    operations: int = 0  # two for each multiply-add of a convolution, a product or attention
    weights: int = 0  # in bytes
    layers: int = 0


@dataclass(frozen=True)
class Work(Counts):
    saved: Counts = Counts()  # by the rewrites
    sizes: Mapping[str, int] = field(default_factory=dict)  # at which unknown sizes are counted
    may_round: bool = False  # an option lets its products use tensor cores

    def lines(self) -> Iterator[str]:
        sizes = ", ".join(f"{name}={size}" for name, size in self.sizes.items())
        yield (
            f"{_amount(self.operations, '')} operations{f' at {sizes}' * bool(sizes)}, "
            f"{_amount(self.weights, 'B')} of weights"
        )
        operations, weights, layers = astuple(self.saved)
        savings = (
            (operations, self.operations, f"{_amount(operations, '')} operations"),
            (weights, self.weights, f"{_amount(weights, 'B')} of weights"),
            (layers, self.layers, count_of(layers, "layer")),
        )
        if saved := [
            f"{text} ({n / (n + left):.0%})" for n, left, text in savings if n > left / 199
        ]:
            yield f"Rewrites saved {', '.join(saved)}"


def _amount(number: int, unit: str) -> str:
    power = min((len(str(number)) - 1) // 3, 4)
    digits = f"{number / 1000**power:.{2 if power else 0}f}"[:4].rstrip(".")
    return f"{digits} {' kMGT'[power].strip()}{unit}".strip()
