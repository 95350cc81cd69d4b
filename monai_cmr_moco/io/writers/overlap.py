"""Whether labels were drawn on the corrected stack, which lies on the grid of the uncorrected one."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.placement import sample_nearest
from monai_cmr_moco.io.volumes import Volume
from monai_cmr_moco.io.writers.shifts import PlaneShift
from monai_cmr_moco.io.writers.stacks import slice_affines

_OWN_LABELS: Final = ("lv_sa_fcn.nii.gz", "lv_sa.nii.gz", "rv_sa.nii.gz")


@dataclass(frozen=True)
class _Comparison:
    """How two tools' centroids of one ventricle differ. Set on experts' labels of both phases, against ours."""

    least_inside: float = 0.6  # the share of a class that lies within our labels, if it is the same structure
    scatter_mm: float = 0.5  # from slice to slice
    drift_mm: float = 1.5  # common to all slices, and again from base to apex: the heart moves as it beats
    worse_ratio: float = 1.2  # moving the labels is wrong if it multiplies their misfit by this
    worse_margin: float = 0.5  # and adds this, which shifts too small to matter do not


_COMPARISON: Final = _Comparison()


def fits_corrected_stack(volume: Volume, planes: Mapping[int, PlaneShift], result: Path) -> bool:
    """Whether a label file lies clearly nearer to a ``result``'s own labels than it would with its ``planes`` moved."""
    stack = {index: plane for index, plane in planes.items() if plane.view == "sa"}
    for path in (result / name for name in _OWN_LABELS if stack and (result / name).is_file()):
        ours = Volume.open(path)  # which is not corrected if the table was copied beside the inputs
        if ours.is_corrected and (gaps := _centroid_gaps(volume.without_layers(), stack, ours)):
            heights = np.array([stack[index].index for index in gaps], dtype=float)
            as_is = np.array(list(gaps.values()))
            moved = as_is + [_in_plane(stack[index]) for index in gaps]
            limit = _COMPARISON.worse_ratio * _misfit(as_is, heights) + _COMPARISON.worse_margin
            return _misfit(moved, heights) > limit
    return False


def _centroid_gaps(theirs: Volume, planes: Mapping[int, PlaneShift], ours: Volume) -> dict[int, Floats]:
    """By slice, the vector in mm from the centroid of our labels to that of the classes that show the same."""
    labels, own, grids = np.rint(_fullest_frame(theirs)), _fullest_frame(ours) != 0, slice_affines(ours)
    affines = slice_affines(theirs)
    pairs = ((index, depth) for index in planes for depth in np.flatnonzero(own.any((0, 1))))
    depths = {index: depth for index, depth in pairs if geometry.are_same_plane(affines[index], grids[depth])}
    inside = np.array([sample_nearest(own[..., d], grids[d], affines[k], theirs.shape[:2]) for k, d in depths.items()])
    shown = np.moveaxis(labels, -1, 0)[list(depths)]
    values = np.unique(shown[inside]) if depths else np.empty(0)
    same = [value for value in values if value and inside[shown == value].mean() > _COMPARISON.least_inside]
    return {
        index: _centroid(mask, affines[index]) - _centroid(own[..., depth], grids[depth])
        for index, depth in depths.items()
        if (mask := np.isin(labels[..., index], same)).any()
    }


def _misfit(gaps: Floats, heights: Floats) -> float:
    """How far the ``gaps`` (slices, 3) are from a small drift along the stack. A stray slice counts for little."""
    along = (heights - heights.mean()) / max(np.ptp(heights), 1)
    drift = _COMPARISON.drift_mm**2 * (1 + 4 * np.outer(along, along))
    weights = np.ones(len(gaps))
    for _ in range(5):
        smooth = drift @ np.linalg.solve(drift + np.diag(_COMPARISON.scatter_mm**2 / weights), gaps)
        misses = ((gaps - smooth) ** 2).sum(1) / _COMPARISON.scatter_mm**2
        weights = 1 / (1 + misses / 4)
    return float(np.log1p(misses / 4).sum() + (smooth**2).sum(1).mean() / _COMPARISON.drift_mm**2 / 4)


def _fullest_frame(volume: Volume) -> NDArray:
    labels = volume.read(range(volume.shape[3]))
    return labels[np.count_nonzero(labels.reshape(len(labels), -1), axis=1).argmax()]


def _centroid(mask: NDArray, affine: Floats) -> Floats:
    return geometry.pixel_to_world(affine, np.argwhere(mask).mean(0))


def _in_plane(plane: PlaneShift) -> Floats:
    return plane.shift - plane.normal * (plane.normal @ plane.shift)
