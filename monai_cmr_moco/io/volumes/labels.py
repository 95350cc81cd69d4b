"""Label files: how they are told from images, and which of their values are the ventricles."""

from itertools import permutations
from typing import Final

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.io.descriptions import mentions_right_ventricle
from monai_cmr_moco.io.names import VolumeName
from monai_cmr_moco.io.volumes.volume import Volume

NO_VENTRICLE: Final = "labels of no ventricle"

_CONVENTIONS: Final = ((1, 2), (3, 2))  # Ours, ukbb_cardiac's and M&Ms-2's; then ACDC's.
_FEW_CLASSES: Final = 24
_MOST_CLASSES: Final = 256
_LEAST_CONSTANT: Final = 0.7  # Of the pixels that are not background, the share that equal their neighbour.
_LEAST_ENCLOSED: Final = 0.55  # The myocardium lines over 0.7 of the left cavity, and under 0.4 of the right one.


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
    if volume.segments:
        return True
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
    if (labels := _sample(volume)) is None:
        return None
    if labels.dtype.kind == "f" and np.abs(labels - np.rint(labels)).max() > 0.01:
        message = f"{volume.file} has fractional values, so it is no label map; resample labels by nearest neighbour."
        raise StudyError(message, NO_VENTRICLE)
    # Slicer numbers segments in the order in which they were made.
    drawn = [segment.value for segment in volume.segments[:_FEW_CLASSES]]
    pairs, labels = {*_CONVENTIONS, *permutations(drawn, 2)}, whole_numbers(labels)
    (contact, values), (rival, _), *_ = sorted(((myocardium_contact(labels, *p), p) for p in pairs), reverse=True)
    if contact <= 2 * rival:
        raise StudyError(
            f"{volume.file} does not clearly show a left ventricle, a blood pool (1 or 3) inside a myocardium (2), and "
            "may hold atria; give its values with --label-values POOL,MYOCARDIUM, or use --leave-out.",
            NO_VENTRICLE,
        )
    return values


def with_right_ventricle(volume: Volume, values: tuple[int, ...]) -> tuple[int, ...]:
    """The left ventricle's two ``values`` and the right ventricle's, if the file has one.

    That is the segment of that name, or the third of 1, 2 and 3 unless it lies within the left ventricle, as scar does.
    """
    named = {segment.value for segment in volume.segments if mentions_right_ventricle(segment.name)} - set(values)
    if len(values) == 2 and len(named) == 1:
        return (*values, *named)
    third = {1, 2, 3} - set(values)
    if len(values) > 2 or len(third) != 1 or (labels := _sample(volume)) is None:
        return values
    labels, (value,) = whole_numbers(labels), third
    is_within = _lining(labels == value, np.isin(labels, values))[0] > _LEAST_ENCLOSED
    touches_pool = _lining(labels == value, labels == values[0], depth=1)[0] > 0.1
    return values if is_within or touches_pool else (*values, value)


def _sample(volume: Volume) -> NDArray | None:
    """The first frame that is labelled, cut to its labels with a margin of one pixel."""
    for frame in range(volume.shape[3]):
        x, y = np.nonzero((labels := volume.read([frame])).any(axis=(0, 3)))
        if len(x):
            return np.pad(labels[:, x.min() : x.max() + 1, y.min() : y.max() + 1], [(0, 0), (1, 1), (1, 1), (0, 0)])
    return None


def whole_numbers(labels: NDArray) -> NDArray:
    return np.rint(labels) if labels.dtype.kind == "f" else labels


def myocardium_contact(labels: NDArray, pool: int, myocardium: int) -> int:
    """How many pixel edges of ``labels`` (T, X, Y, Z) join the two values; 0 unless they line most of the pool."""
    share, edges = _lining(labels == pool, labels == myocardium)
    return edges if share > _LEAST_ENCLOSED else 0


def _lining(inside: NDArray, around: NDArray, depth: int = 2) -> tuple[float, int]:
    """The share of a mask's outline that another lines, and its length. Two pixels deep, as thin ones have gaps."""
    outline = contact = 0
    for axis in (1, 2):
        for step in (-1, 1):
            edge = np.roll(inside, step, axis) & ~inside
            outline += int(edge.sum())
            contact += int((edge & (around | np.roll(around, step * (1 - depth), axis))).sum())
    return contact / max(outline, 1), contact
