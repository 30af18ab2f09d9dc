"""Padding and resizing."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Literal

import numpy as np

from wgslfuse.frontend.onnx.terms import Term, op
from wgslfuse.frontend.onnx.translation import Site, Translation
from wgslfuse.frontend.onnx.values import Value, arange, constant
from wgslfuse.graph.shape_rules import resolve_axis
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import Extent, is_dynamic, lower_bound, nominal, upper_bound

Transform = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"
]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]

_ROUNDINGS: dict[Rounding, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _pad(
    x: Term,
    pads: list[Extent],
    value: Term | None = None,
    axes: list[int] | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"],
) -> Term:
    chosen = [resolve_axis(axis, x.shape) for axis in axes or range(x.rank)]
    if len(pads) != 2 * len(chosen):
        raise SpecError(f"{len(pads)} pads do not fit {len(chosen)} axes")
    sides = {a: pair for i, a in enumerate(chosen) if (pair := pads[i :: len(chosen)]) != [0, 0]}
    if mode != "constant":  # What is cut off is not repeated.
        for axis, (before, after) in sides.items():
            first, last = (-n if upper_bound(n) < 0 else 0 for n in (before, after))
            x = x.along(axis, slice(first or None, -last or None))
            sides[axis] = [before + first, after + last]
    if mode == "wrap" or not sides:
        for axis, (before, after) in sides.items():
            x = x.along(axis, arange(-before, x.shape[axis] + after) % x.shape[axis])
        return x
    amounts = [n for axis in reversed(range(min(sides), x.rank)) for n in sides.get(axis, (0, 0))]
    if mode == "constant":
        return op("pad", x, amounts, value=value and op("reshape", value, ()))
    return op("pad", x, amounts, "replicate" if mode == "edge" else mode)


@dataclass(frozen=True)
class _Stretch:
    """How one axis is resized."""

    extent: Extent
    count: Extent
    scale: float

    @property
    def is_even(self) -> bool:
        """Whether the two lengths say all that there is to say."""
        return abs(nominal(self.extent) * self.scale - nominal(self.count)) < 1e-4

    def sources(self, transform: Transform) -> Array:
        """Where each result lies among the pixels."""
        if is_dynamic(self.extent, self.count):
            raise SpecError("in this mode, the size of its images cannot be dynamic")
        extent, count = nominal(self.extent), nominal(self.count)
        # In f32, as the scale is: 6 / 1.2 is then 5, and not just under it.
        places, scale = np.arange(count, dtype=np.float32), np.float32(self.scale)
        if transform == "asymmetric":
            return places / scale
        if transform == "align_corners":
            return places * (extent - 1) / (count - 1 or 1)
        if transform == "pytorch_half_pixel" and count == 1:
            return np.zeros(1)
        is_centred = transform == "half_pixel_symmetric"
        offset = extent / 2 * (1 - count / (extent * scale)) if is_centred else 0
        return offset + (places + 0.5) / scale - 0.5


def _stretches(
    x: Term, scales: list[float] | None, sizes: list[Extent] | None, axes: list[int] | None
) -> dict[int, _Stretch]:
    chosen = [resolve_axis(axis, x.shape) for axis in axes or range(x.rank)]
    if len(sizes or scales or ()) != len(chosen):
        raise SpecError(f"it needs a scale or a size for each of {len(chosen)} axes")
    if not (
        all(lower_bound(n) > 0 for n in sizes) if sizes else all(0 < s < inf for s in scales or ())
    ):
        raise SpecError("its scales or sizes must be above 0")
    found = {}
    for place, axis in enumerate(chosen):
        extent = x.shape[axis]
        if sizes:
            count, scale = sizes[place], nominal(sizes[place]) / nominal(extent)
        elif scales and (scale := scales[place]).is_integer():
            count = extent * int(scale)
        elif is_dynamic(extent):
            raise SpecError("a dynamic axis can be scaled by a whole number only")
        else:
            count = int(np.float32(nominal(extent)) * np.float32(scale))
        if count == 0:
            raise SpecError("its result is empty")
        if count != extent or scale != 1:
            found[axis] = _Stretch(extent, count, scale)
    return found


def _resize(
    x: Term,
    roi: Value | None = None,
    scales: list[float] | None = None,
    sizes: list[Extent] | None = None,
    *,
    mode: Literal["nearest", "linear", "cubic"],
    coordinate_transformation_mode: Transform,
    nearest_mode: Rounding,
    cubic_coeff_a: float,
    extrapolation_value: float,
    site: Site,
    axes: list[int] | None = None,
) -> Term:
    """`roi` and `extrapolation_value` are for tf_crop_and_resize alone."""
    stretches, transform = _stretches(x, scales, sizes, axes), coordinate_transformation_mode
    size = [stretches[a].count if a in stretches else x.shape[a] for a in range(2, x.rank)]
    is_of_images = min(stretches, default=0) >= 2 and all(s.is_even for s in stretches.values())
    may_be_one = transform in ("pytorch_half_pixel", "align_corners") and 1 in map(
        lower_bound, size
    )
    if is_of_images and x.rank <= 5 and not site.dtype.is_integer:
        if (mode, transform, nearest_mode) == ("nearest", "asymmetric", "floor"):
            return op("interpolate", x, size)
        if mode == "linear" and x.rank == 4 and transform != "asymmetric" and not may_be_one:
            return op("interpolate", x, size, None, "bilinear", transform == "align_corners")
    for axis, stretch in stretches.items():
        sources = stretch.sources(transform)
        if mode == "nearest":
            x = _at(x, axis, _ROUNDINGS[nearest_mode](sources))
        else:
            x = _blended(x, axis, sources, cubic_coeff_a if mode == "cubic" else None)
    return x


def _at(x: Term, axis: int, places: Array) -> Term:
    return x.along(axis, constant(np.clip(places, 0, nominal(x.shape[axis]) - 1), DType.I32))


def _blended(x: Term, axis: int, sources: Array, cubic: float | None) -> Term:
    def tap(offset: int) -> Term:
        places = np.floor(sources) + offset
        d = np.abs(sources - places)
        if cubic is None:
            weights = 1 - d
        else:  # Keys's kernel.
            weights = np.polyval(
                [cubic + 2, -cubic - 3, 0, 1]
                if offset in (0, 1)
                else np.multiply(cubic, [1, -5, 8, -4]),
                d,
            )
        return _at(x, axis, places) * constant(
            weights.reshape(-1, *[1] * (x.rank - axis - 1)), DType.F32
        )

    first, *others = map(tap, (0, 1) if cubic is None else (-1, 0, 1, 2))
    return sum(others, first)


TRANSLATIONS = (
    Translation("Pad", _pad),
    Translation("Resize", _resize),
    Translation("CenterCropPad"),
)
