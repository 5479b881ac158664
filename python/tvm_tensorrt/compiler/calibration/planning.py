"""Chooses each site's precision, ranges and smoothing."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...ir.graph import FLOATS, Graph, Product
from . import formats
from .observing import Observer
from .placing import FP32, Recipe, gains
from .ranges import Statistics
from .report import ALREADY
from .sites import Site, by_place, objection

DEFAULT_METHODS = {"int8": "mse", "fp8": "max", "int4": None}
_OVERFLOW = float(formats.HALF.max) / 2  # with room for inputs that calibration did not see
_STRENGTHS = (0.25, 0.5, 0.75)
_MOST_SMOOTHING = 24  # a factor of 64 either way
_WORTH_A_PRODUCT = 0.7  # Smoothing multiplies the input, so it must cut the error to this share.
_SAMPLED_ROWS = 128


@dataclass
class Plan:
    """For one region. A site that is not quantized has a reason."""

    sites: list[Site]
    recipes: dict[Site, Recipe] = field(default_factory=dict)
    reasons: dict[Site, str] = field(default_factory=dict)

    overflows: dict[str, tuple[str, float]] = field(default_factory=dict)  # by place: node, peak
    sums: list[str] = field(default_factory=list)  # the places of the sums that lead to those

    def keyed(self, kept: Collection[Site] = ()) -> dict[str, Recipe]:
        """Those that are `kept` are not quantized, or else are taken out of mixed precision."""
        recipes = {site.key: recipe for site, recipe in self.recipes.items() if site not in kept}
        wide = [site.key for site in self.sites if site in kept and site not in self.recipes]
        return recipes | dict.fromkeys([*wide, *self.overflows, *self.sums], FP32)


def plan_for(observer: Observer, precision: str, method: str | None) -> Plan:
    """Only for int4 may the observer have seen no data."""
    method = method or DEFAULT_METHODS.get(precision) or ""
    plan, graph = Plan(observer.sites), observer.graph
    peaks = {name: x for name, x in observer.peaks.items() if x > _OVERFLOW and precision != "bf16"}
    for place, layer in by_place(graph.document).items():
        if (name := layer["name"]) in peaks:
            plan.overflows[place] = graph.nodes.get(name, name), peaks[name]
    plan.sums = _running_sums(graph, plan.overflows)
    narrow = {one.layer for one in observer.graph.products if _is_quantized(one)}
    readers: dict[Statistics, list[Site]] = defaultdict(list)
    for site in observer.sites:
        is_wide = site.layer["outputs"][0]["dtype"] == "float32"
        if site.name in narrow:
            reason = ALREADY
        elif is_wide and site.name not in observer.halves:
            reason = "mixed precision keeps it in fp32"
        elif site.name in peaks:
            reason = f"it stays fp32, since its values reach {peaks[site.name]:.3g}"
        elif precision not in DEFAULT_METHODS:
            continue
        else:
            reason = objection(site, precision)
        if not reason and precision != "int4" and not observer.inputs[site].largest:
            reason = "no sample gave it anything but zeros"
        if reason:
            plan.reasons[site] = reason
        else:
            readers[observer.inputs[site]].append(site)

    for statistics, sites in readers.items():
        recipe: Recipe = {"precision": precision}
        if precision != "int4":
            recipe["range"] = statistics.range(method)
        matrices = [site for site in sites if site.is_matrix]
        smoothed = recipe
        if matrices and statistics.largest and precision != "fp8":
            smoothed = _smoothed(recipe, statistics, matrices)
        for site in sites:
            own = (smoothed if site.is_matrix else recipe).copy()
            if site.residual:
                limit = observer.residuals[site].range(method)
                if _has_scale(limit, precision):
                    own["residual"] = limit
            if _has_scales(site, own):
                plan.recipes[site] = own
            else:
                plan.reasons[site] = "its values are too small for a scale in fp16"
    return plan


def _running_sums(graph: Graph, overflows: Collection[str]) -> list[str]:
    """A sum that overflows is fp32 from its first term, which costs no product.

    On other inputs a residual stream may reach its peak many blocks earlier, as T5's does.
    """
    places, terms = [], set[str]()
    for place, layer in reversed(by_place(graph.document).items()):
        adds = layer["kind"] == "elementwise" and layer["attrs"]["operation"] in ("sum", "sub")
        is_term = layer["outputs"][0]["name"] in terms
        if (adds or layer["kind"] == "shuffle") and (is_term or place in overflows):
            places += [place] * adds
            terms.update(layer["inputs"])
    return places


def _is_quantized(product: Product) -> bool:
    return bool(product.weights or product.fallback) or product.precision not in FLOATS


def _has_scale(limit: float, precision: str) -> bool:
    steps = formats.LARGEST.get(precision, 8)
    return limit / (1 if precision == "fp8" else steps) >= float(formats.HALF.tiny) * 1.01


def _has_scales(site: Site, recipe: Recipe) -> bool:
    assert site.weights is not None
    if "smoothing" in recipe:
        peak = (np.abs(site.rows).max(0) / gains(recipe["smoothing"])).max()
    else:
        peak = max(site.weights.max(), -site.weights.min())
    limits = [float(peak), recipe.get("range", 1.0)]
    return all(np.isfinite(x) and _has_scale(x, recipe["precision"]) for x in limits)


def _smoothed(plain: Recipe, statistics: Statistics, sites: Sequence[Site]) -> Recipe:
    """Moves the input's large channels into the weights, where that lowers the expected error.

    For int8 this is SmoothQuant, which spares the other channels a coarse step. For int4 it is AWQ,
    which gives the weights of those channels more steps.
    """
    precision, power = plain["precision"], statistics.power
    rows = np.concatenate([s.rows[:: -(-len(s.rows) // _SAMPLED_ROWS)] for s in sites], dtype="f4")
    strength_of_rows = np.square(rows, dtype="float64").sum(0)

    def error(recipe: Recipe) -> float:
        """Of the products' results, if the errors of channels are independent."""
        gain = gains(recipe.get("smoothing", 0))
        missed = formats.rounded(rows / gain, precision) * gain - rows
        total = np.square(missed, dtype="float64").sum(0) @ power
        if "range" in recipe and recipe is plain:
            total += statistics.noise(plain["range"]) * strength_of_rows.sum()
        elif "range" in recipe:
            step = recipe["range"] / formats.LARGEST[precision] / gain.astype("float64")
            total += np.minimum(step**2 / 12, power) @ strength_of_rows
        return float(total)

    def logarithm(values: np.ndarray) -> np.ndarray:
        return np.log2(np.maximum(values, values.max() * 1e-4 + 1e-30))

    def candidate(strength: float) -> Recipe:
        if precision == "int4":
            powers = -strength * logarithm(np.sqrt(power))
        else:
            powers = (1 - strength) * logarithm(weights) - strength * logarithm(statistics.peaks)
        quarters = np.rint(4 * (powers - np.median(powers))).clip(-_MOST_SMOOTHING, _MOST_SMOOTHING)
        recipe: Recipe = {"precision": precision, "smoothing": quarters.astype(int).tolist()}
        if "range" in plain:
            recipe["range"] = (
                float((statistics.peaks * gains(quarters)).max()) * statistics.headroom
            )
        return recipe

    weights = np.max([np.abs(site.rows).max(0).astype("float32") for site in sites], 0)
    candidates = [
        recipe
        for recipe in map(candidate, _STRENGTHS)
        if (statistics.peaks * gains(recipe["smoothing"])).max() < _OVERFLOW
    ]
    best = min(candidates, key=error, default=plain)
    return best if error(best) < _WORTH_A_PRODUCT * error(plain) else plain
