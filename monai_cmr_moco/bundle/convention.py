"""Which values in the user's training labels are the left ventricle."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core.errors import MocoError, StudyError
from monai_cmr_moco.core.labels import BACKGROUND, BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.io.names import VolumeName
from monai_cmr_moco.io.volumes import Volume

_ENCLOSED = 0.6  # a wall lines more of its cavity's outline; the cavity lines under half of the wall's
_SHORTEST_OUTLINE = 40  # pixel edges; a scrap shows nothing
_ADVICE = "say what its values are with --blood_pool, --myocardium and --other_labels"


@dataclass(frozen=True)
class Convention:
    """The values in the user's labels. ``others`` are further structures, which count as background."""

    blood_pool: int = BLOOD_POOL
    myocardium: int = MYOCARDIUM
    others: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if not all(isinstance(value, int) for value in self.values) or len(set(self.values)) < len(self.values):
            raise MocoError("--blood_pool, --myocardium and --other_labels must be different whole numbers above 0.")

    @property
    def ventricle(self) -> tuple[int, int]:
        return self.blood_pool, self.myocardium

    @property
    def values(self) -> list[int]:
        return [BACKGROUND, *self.ventricle, *self.others]

    def check(self, volume: Volume, name: str) -> None:
        """Refuse a label file with unexpected values, or one whose ventricle plainly has other values than ours."""
        labels = volume.read(range(volume.shape[3]))
        unexpected = labels[~np.isin(labels, self.values)]
        if len(unexpected):
            raise StudyError(f"{name} holds the unexpected label {unexpected.min():g}; {_ADVICE}.", "unexpected labels")
        enclosed = _enclosures(labels[labels.any(axis=(1, 2, 3)).argmax()])
        if self.ventricle in enclosed:
            return
        if rivals := [pair for pair in enclosed if {*pair} & {*self.ventricle}]:
            pool, wall = rivals[0]
            message = f"{name} shows a blood pool of {pool:g} inside a myocardium of {wall:g}; {_ADVICE}."
            raise StudyError(message, "unexpected labels")
        if VolumeName.of(volume.file.name).is_atria and labels.any():
            message = f"{name} shows no left ventricle, and is named like ukbb_cardiac's labels of the atria."
            raise StudyError(message, "unexpected labels")


def label_convention(blood_pool: int, myocardium: int, other_labels: int | Sequence[int]) -> Convention:
    return Convention(blood_pool, myocardium, tuple(np.atleast_1d(other_labels).tolist()))


def _enclosures(labels: NDArray) -> list[tuple[int, int]]:
    """The pairs of structures in ``labels`` (X, Y, Z) of which the second lines most of the first one's outline."""
    edges: Counter[tuple[int, int]] = Counter()
    for first, second in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
        sides = first[first != second].tolist(), second[first != second].tolist()
        edges.update([*zip(*sides, strict=True), *zip(*sides[::-1], strict=True)])
    outlines = Counter(inner for inner, _ in edges.elements())
    return [
        pair
        for pair, length in edges.most_common()
        if BACKGROUND not in pair and length > max(_ENCLOSED * outlines[pair[0]], _SHORTEST_OUTLINE)
    ]
