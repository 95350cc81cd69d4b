"""Which values in the user's training labels are the ventricles."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from monai_cmr_moco.core.errors import MocoError, StudyError
from monai_cmr_moco.core.labels import BACKGROUND, BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.io.names import VolumeName
from monai_cmr_moco.io.volumes import Volume, myocardium_contact

_SHORTEST_OUTLINE = 40  # pixel edges; a scrap shows nothing
_ADVICE = "say what the values are with --blood_pool, --myocardium, --other_labels and sa_rv_seg's --right_ventricle"


@dataclass(frozen=True)
class Convention:
    """The values in the user's labels. ``others`` are further structures, which count as background."""

    blood_pool: int = BLOOD_POOL
    myocardium: int = MYOCARDIUM
    others: tuple[int, ...] = ()
    right_ventricle: int | None = None

    def __post_init__(self) -> None:
        if not all(isinstance(value, int) for value in self.values) or len(set(self.values)) < len(self.values):
            raise MocoError(f"Label values must be different whole numbers above 0, not {self.values[1:]}; {_ADVICE}.")

    @property
    def ventricles(self) -> tuple[int, ...]:
        return tuple(value for value in (self.blood_pool, self.myocardium, self.right_ventricle) if value is not None)

    @property
    def values(self) -> list[int]:
        return [BACKGROUND, *self.ventricles, *self.others]

    def check(self, volume: Volume, name: str) -> None:
        """Refuse a label file with unexpected values, or one whose ventricle plainly has other values than ours."""
        labels = volume.read(range(volume.shape[3])).round(2)  # a file's scaling can leave 1 as 1.000015
        if unexpected := np.setdiff1d(labels, self.values).tolist():
            raise StudyError(f"{name} holds the unexpected label {unexpected[0]:g}; {_ADVICE}.", "unexpected labels")
        sample, own = labels[[labels.any(axis=(1, 2, 3)).argmax()]], (self.blood_pool, self.myocardium)
        for pair in (own, *permutations(self.values[1:], 2)):
            if {*pair} & {*own} and myocardium_contact(sample, *pair) > _SHORTEST_OUTLINE:
                if pair == own:
                    return
                message = f"{name} shows a blood pool of {pair[0]} inside a myocardium of {pair[1]}; {_ADVICE}."
                raise StudyError(message, "unexpected labels")
        if VolumeName.of(volume.file.name).is_atria and labels.any():
            message = f"{name} shows no left ventricle, and is named like ukbb_cardiac's labels of the atria."
            raise StudyError(message, "unexpected labels")


def label_convention(
    blood_pool: int, myocardium: int, other_labels: int | Sequence[int], right_ventricle: int | None = None
) -> Convention:
    return Convention(blood_pool, myocardium, tuple(np.atleast_1d(other_labels).tolist()), right_ventricle)
