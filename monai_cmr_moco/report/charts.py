"""The geometry of the pages' charts, which ``templates/charts.html`` draws as SVG."""

import math
from dataclasses import dataclass
from typing import Final

import numpy as np

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.ventricle import SEGMENT_NAMES, Ventricle

THICKNESS_SCALE: Final = {4: "#fff7d6", 8: "#fdd27a", 12: "#f58b4c", 16: "#c8364b", 20: "#5e1a5e"}
"""Colours at thicknesses in mm. The scale is fixed, so that studies can be compared by eye."""

# From the base inwards: the number of segments, and the outer and inner radius.
_RINGS: Final = ((6, 100, 74), (6, 74, 48), (4, 48, 21), (1, 21, 0))


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float

    @classmethod
    def from_zero(cls, title: str, largest: float) -> "Axis":
        """An axis that ends on the first tick at or beyond ``largest``."""
        step = _tick_step(max(largest, 1))
        return cls(title, 0, step * math.ceil(max(largest, 1) / step))

    @property
    def ticks(self) -> list[float]:
        step = _tick_step(self.high - self.low)
        return [step * n for n in range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)]

    def share(self, value: float) -> float:
        """How far along the axis ``value`` lies, from 0 to 1."""
        return (value - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class VolumeCurve:
    """Each frame's place on the ``x`` axis, and each ventricle's volumes, which are NaN where they are not known."""

    x: Axis
    y: Axis
    places: list[float]
    volumes: dict[str, list[float]]


@dataclass(frozen=True)
class Sector:
    """One AHA segment of a bull's-eye of radius 100: its SVG path, where its figure stands, and its colours."""

    name: str
    path: str
    centre: tuple[float, float]
    thickness_mm: float
    colour: str
    is_dark: bool


def volume_curve(ventricle: Ventricle) -> VolumeCurve | None:
    """The chart of the volumes, if one is known in more frames than the table shows."""
    both = {"Left ventricle": ventricle.lv_volume_ml, "Right ventricle": ventricle.rv_volume_ml}
    volumes = {name: values.tolist() for name, values in both.items() if np.isfinite(values).sum() > 2}
    if not volumes:
        return None
    timed = np.isfinite(ventricle.times_ms).all() and ventricle.times_ms[-1] > 0
    places = ventricle.times_ms if timed else np.arange(len(ventricle.times_ms), dtype=float)
    x = Axis("Time (ms)" if timed else "Frame", 0, float(places[-1]))
    return VolumeCurve(x, Axis.from_zero("Volume (ml)", np.nanmax(list(volumes.values()))), places.tolist(), volumes)


def bulls_eye(thickness_mm: Floats) -> list[Sector]:
    """The 17 segments as seen from the apex, with the anterior wall at the top and the septum on the left."""
    stops = [list(bytes.fromhex(colour[1:])) for colour in THICKNESS_SCALE.values()]
    places = [(count, place, outer, inner) for count, outer, inner in _RINGS for place in range(count)]
    sectors = []
    for name, thickness, (count, place, outer, inner) in zip(SEGMENT_NAMES, thickness_mm, places, strict=True):
        angles = 2 * np.pi * (place + np.linspace(-0.5, 0.5, 1 + 60 // count)) / count
        arc = -np.column_stack([np.sin(angles), np.cos(angles)])
        outline = np.vstack([outer * arc, inner * arc[::-1]]) if inner else outer * arc
        x, y = arc.mean(0) / np.linalg.norm(arc.mean(0)) * (outer + inner) / 2 if inner else (0, 0)
        rgb = [np.interp(thickness, list(THICKNESS_SCALE), channel) for channel in zip(*stops, strict=True)]
        colour = f"#{bytes(map(round, rgb)).hex()}" if np.isfinite(thickness) else "#e4e8ec"
        path = f"M{' '.join(f'{value:.1f}' for value in outline.ravel())}Z"
        sectors.append(Sector(name, path, (float(x), float(y)), float(thickness), colour, bool(rgb[1] < 105)))
    return sectors


def _tick_step(span: float) -> float:
    """One, two or five times a power of ten, which divides ``span`` into at most six parts."""
    power = 10.0 ** math.floor(math.log10(span / 6))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= span / 6)
