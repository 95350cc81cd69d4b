"""Whether a short-axis stack spans the ventricle, as volumes and masses taken from it assume."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from monai_cmr_moco.alignment.contours import ENDOCARDIUM
from monai_cmr_moco.core.labels import is_left_ventricle
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.ventricle.borders import Borders
from monai_cmr_moco.ventricle.phases import first_labels


@dataclass(frozen=True)
class CoverageLimits:
    """What a whole stack may lack."""

    gaps: float = 1.5  # of cavity beyond its last label: a slice at either end often goes unlabelled
    oblique_mm: float = 5.0  # and this much more, since the valves lie obliquely
    last_slice: float = 0.8  # of the widest slice's radius: a wider apical slice is far from the apex
    length: float = 1.6  # in radii of the widest slice: the shortest of 80 whole ACDC stacks has 1.68
    doubtful_length: float = 1.9  # a stack this short is doubtful if it also tapers from its first slice on
    doubtful_taper: float = 0.96  # the radius half a radius below that slice, over its own


COVERAGE: Final = CoverageLimits()


def stack_spans_ventricle(sections: Sequence[Section]) -> bool:
    """Whether the labelled slices cover the ventricle in the first frame of ``sections``."""
    firsts = map(first_labels, sections)
    return spans_ventricle(Borders.of([s for s in firsts if is_left_ventricle(s.labels.numpy(force=True)).any()]))


def spans_ventricle(borders: Borders) -> bool:
    """False if the long-axis views show cavity well beyond the stack or, without any, if the stack looks cut off."""
    labelled = borders.short_axis & borders.shown[0].any(axis=-1)
    levels, radii = borders.levels[labelled], borders.radii[0, labelled].max(axis=-1)
    if len(levels) < 2:
        return False
    if borders.has_views:
        heights = borders.points[0, ~borders.short_axis & borders.shown[0, :, ENDOCARDIUM], ENDOCARDIUM, :, 2]
        imaged = borders.levels[borders.short_axis]
        beyond = np.maximum(imaged.min() - heights.min(axis=1), heights.max(axis=1) - imaged.max())
        return bool(np.median(beyond) <= COVERAGE.gaps * borders.gap + COVERAGE.oblique_mm)
    tapers = radii[levels.argmin()] <= COVERAGE.last_slice * radii.max()
    passes_base = borders.levels[borders.short_axis].max() > levels.max()
    return bool(tapers and (passes_base or np.ptp(levels) + borders.gap >= COVERAGE.length * radii.max()))


def may_miss_base(borders: Borders) -> bool:
    """Whether a stack alone is short and tapers from its very first slice. A whole one starts as a cylinder."""
    order = np.flatnonzero(borders.short_axis)[np.argsort(borders.levels[borders.short_axis])]
    if borders.has_views or not borders.shown[0, order[-1]].any():
        return False
    order = order[borders.shown[0, order].any(axis=-1)]
    levels, radii = borders.levels[order], borders.radii[0, order].max(axis=-1)
    tapers = np.interp(levels[-1] - radii.max() / 2, levels, radii) < COVERAGE.doubtful_taper * radii[-1]
    return bool(tapers and np.ptp(levels) + borders.gap < COVERAGE.doubtful_length * radii.max())
