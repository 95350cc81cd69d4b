"""The user's label files: which values are the left ventricle, and which planes they lie on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.io.names import VolumeName
from monai_cmr_moco.io.volumes.volume import Volume

NO_VENTRICLE: Final = "labels of no ventricle"

_POOL_VALUES: Final = (1, 3)  # Ours, ukbb_cardiac's and M&Ms-2's; then ACDC's. The myocardium is 2 in all of them.
_FEW_CLASSES: Final = 24
_MOST_CLASSES: Final = 256
_LEAST_CONSTANT: Final = 0.7  # Of the pixels that are not background, the share that equal their neighbour.
_LEAST_ENCLOSED: Final = 0.55  # A left ventricle's wall lines over 0.7 of its cavity, and under 0.4 of the right one's.
_SAME_GRID_MM: Final = 0.25


def holds_labels(pixels: NDArray) -> bool:
    """Whether pixels, in any order of axes, are labels: few values, or whole numbers that are constant in patches."""
    values, background, _ = _census(pixels)
    if len(values) <= _FEW_CLASSES or not _may_be_classes(values):
        return len(values) <= _FEW_CLASSES
    # Within the images only: frames or slices may well be alike.
    lines = (np.moveaxis(pixels, axis, 0) for axis in np.argsort(pixels.shape)[-2:].tolist() if pixels.shape[axis] > 1)
    return any((line[1:] == line[:-1])[line[1:] != background].mean() > _LEAST_CONSTANT for line in lines)


def is_label_file(volume: Volume) -> bool | None:
    """Whether a volume holds labels, judged by its first frame and its name. None if that frame is blank."""
    pixels = volume.read([0])
    if pixels.min() == pixels.max():
        return None
    if holds_labels(pixels):
        return True
    # The name is not enough, since images too are called lv_sax or cine_seg.
    values, _, share = _census(pixels)
    return VolumeName.of(volume.file.name).is_labels and _may_be_classes(values) and share > 0.5


def _census(pixels: NDArray) -> tuple[NDArray, float, float]:
    """Of a sample of the pixels: the distinct values, the commonest, and its share."""
    values, counts = np.unique(pixels.ravel("K")[:: 7 if pixels.size > 2**14 else 1], return_counts=True)
    return values, values[counts.argmax()], float(counts.max() / counts.sum())


def _may_be_classes(values: NDArray) -> bool:
    return len(values) <= _MOST_CLASSES and not (values % 1).any()


def ventricle_values(volume: Volume) -> tuple[int, int] | None:
    """The values of the left ventricle's blood pool and myocardium, established from the one enclosing the other.

    Returns:
        The two values, or None if the file is blank.

    Raises:
        StudyError: If the file shows no such pair, as when it holds atria, or more than one.
    """
    labels = volume.read([0])
    if not labels.any():
        labels = volume.read(range(volume.shape[3]))
    if not labels.any():
        return None
    labels = _cropped(labels)
    name = volume.file.name
    if labels.dtype.kind == "f" and np.abs(labels - np.rint(labels)).max() > 0.01:
        message = f"{name} has fractional values, so it is no label map; resample labels by nearest neighbour."
        raise StudyError(message, NO_VENTRICLE)
    labels = np.rint(labels) if labels.dtype.kind == "f" else labels
    (contact, pool), (rival, _) = sorted(((_wall_contact(labels, pool), pool) for pool in _POOL_VALUES), reverse=True)
    if contact <= 2 * rival:
        raise StudyError(
            f"{name} does not clearly show a left ventricle, a blood pool (1 or 3) inside a myocardium (2), and may "
            "hold atria; give its values with --label-values POOL,MYOCARDIUM, or use --leave-out.",
            NO_VENTRICLE,
        )
    return pool, MYOCARDIUM


def _cropped(labels: NDArray) -> NDArray:
    x, y = np.nonzero(labels.any(axis=(0, 3)))
    return np.pad(labels[:, x.min() : x.max() + 1, y.min() : y.max() + 1], [(0, 0), (1, 1), (1, 1), (0, 0)])


def _wall_contact(labels: NDArray, pool: int) -> int:
    """How many pixel edges join the pool to the myocardium, or 0 if that is too small a part of its outline."""
    inside, wall = labels == pool, labels == MYOCARDIUM
    outline = contact = 0
    for axis in (1, 2):
        for step in (-1, 1):
            edge = np.roll(inside, step, axis) & ~inside
            outline += int(edge.sum())
            # Two pixels deep, since the labels of a thin wall have gaps.
            contact += int((edge & (wall | np.roll(wall, -step, axis))).sum())
    return contact if contact > _LEAST_ENCLOSED * outline else 0


@dataclass(frozen=True, eq=False)
class LabelCine:
    """One slice of a label file, in our convention and in the axis order of the plane that it lies on.

    Attributes:
        volume: The file.
        index: The slice's third index in it.
        values: The file's values for the blood pool and the myocardium.
        transposed: Whether the plane's first axis is the file's second.
        steps: For each of the plane's axes, -1 if the file runs the other way, else 1.
    """

    volume: Volume
    index: int
    values: tuple[int, int]
    transposed: bool = False
    steps: tuple[int, int] = (1, 1)

    @property
    def frame_count(self) -> int:
        return self.volume.shape[3]

    def read(self, frames: Sequence[int]) -> NDArray:
        stored = self.volume.read(frames, self.index)
        stored = np.rint(stored) if stored.dtype.kind == "f" else stored
        stored = (stored.swapaxes(1, 2) if self.transposed else stored)[:, :: self.steps[0], :: self.steps[1]]
        pool, wall = self.values
        return (stored == pool) * np.uint8(BLOOD_POOL) + (stored == wall) * np.uint8(MYOCARDIUM)


def labels_on(plane: Plane, volume: Volume, values: tuple[int, int]) -> LabelCine | None:
    """The slice of ``volume`` whose pixels are those of ``plane``, in whichever axis order, if there is one."""
    last = np.array(plane.shape) - 1
    corners = geometry.pixel_to_world(plane.affine, [[0, 0], [last[0], 0], [0, last[1]]])
    voxels = np.rint(np.linalg.solve(volume.affine[:3, :3], (corners - volume.affine[:3, 3]).T).T)
    if np.abs(voxels @ volume.affine[:3, :3].T + volume.affine[:3, 3] - corners).max() > _SAME_GRID_MM:
        return None
    index, sides = int(voxels[0, 2]), voxels[1:] - voxels[0]
    transposed = bool(sides[0, 1])
    spans = np.diag(sides[:, 1::-1] if transposed else sides[:, :2])
    is_whole = np.array_equal(np.abs(spans), last) and np.count_nonzero(sides) == 2 and voxels.min() >= 0
    if not is_whole or (voxels >= volume.shape[:3]).any() or sorted(plane.shape) != sorted(volume.shape[:2]):
        return None
    return LabelCine(volume, index, values, transposed, (int(np.sign(spans[0])), int(np.sign(spans[1]))))
