"""Whether a file was made from the corrected stack, which lies on the grid of the uncorrected one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.placement import sample_nearest
from monai_cmr_moco.io.volumes import Volume
from monai_cmr_moco.io.writers.shifts import PlaneShift
from monai_cmr_moco.io.writers.stacks import slice_affines

_OWN_LABELS: Final = ("lv_sa_fcn.nii.gz", "lv_sa.nii.gz")
_MARGIN: Final = 12  # pixels around the left ventricle that are compared
_LEAST_SHARED: Final = 0.1  # of the information in our labels: less, and the file shows something else
_CLEARLY_MORE: Final = 1.02
_MOST_FRAMES: Final = 8


def fits_corrected_stack(volume: Volume, planes: Mapping[int, PlaneShift], result: Path) -> bool:
    """Whether a label file agrees better with a ``result``'s own labels than it would once its ``planes`` are moved.

    Agreement is mutual information, which needs neither the same values nor quite the same phase.
    """
    path = next((result / name for name in _OWN_LABELS if (result / name).is_file()), None)
    if path is None:
        return False
    ours = Volume.open(path)
    own, theirs = _classes(ours, 1)[0], _classes(volume.without_layers(), _MOST_FRAMES)
    pairs: list[tuple[NDArray, NDArray, NDArray]] = []
    for index, plane in planes.items():
        affine = geometry.slice_affine(volume.affine, index)
        for labels, grid in zip(np.moveaxis(own, -1, 0), slice_affines(ours), strict=True):
            if (
                plane.view == "sa"
                and labels.any()
                and theirs[..., index].any()
                and geometry.are_same_plane(affine, grid)
            ):
                low, high = (np.argwhere(labels).min(0) - _MARGIN).clip(0), np.argwhere(labels).max(0) + _MARGIN
                box, grid = labels[low[0] : high[0], low[1] : high[1]], geometry.translated(grid, grid[:3, :2] @ low)
                placed = (affine, geometry.translated(affine, plane.shift))
                as_is, moved = (sample_nearest(theirs[..., index], at, grid, box.shape) for at in placed)
                pairs.append((box.ravel(), as_is.reshape(len(theirs), -1), moved.reshape(len(theirs), -1)))
    if not pairs:
        return False
    reference, as_is, moved = (np.concatenate(part, axis=-1) for part in zip(*pairs, strict=True))
    now, later = (max(_shared_information(reference, frame) for frame in frames) for frames in (as_is, moved))
    return now > max(_CLEARLY_MORE * later, _LEAST_SHARED * _shared_information(reference, reference))


def _classes(volume: Volume, frames: int) -> NDArray:
    """Some labelled frames (frames, X, Y, Z) from all over the beat, as small numbers with the background as 0."""
    labels = volume.read(range(volume.shape[3]))
    labelled = np.flatnonzero(labels.any((1, 2, 3))).tolist() or [0]
    return (np.rint(labels[labelled[:: -(-len(labelled) // frames)]]).astype(int) % 251).astype(np.uint8)


def _shared_information(a: NDArray, b: NDArray) -> float:
    def entropy(values: NDArray) -> float:
        shares = np.bincount(values) / len(values)
        return -float(shares[shares > 0] @ np.log(shares[shares > 0]))

    return entropy(a) + entropy(b) - entropy(a.astype(int) * 256 + b)
