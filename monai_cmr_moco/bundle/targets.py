"""What each segmentation bundle labels."""

from dataclasses import dataclass, field
from typing import Final

from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE
from monai_cmr_moco.core.views import View, label_name
from monai_cmr_moco.segmentation.weights import Task


@dataclass(frozen=True)
class Target:
    """A ventricle in one view.

    Attributes:
        view: The view of the images.
        view_name: The same in words.
        stem: The name of the label files. They number the regions from 1.
        structure: The ventricle in words.
        regions: The label value of each region, which is scored by Dice.
        contours: The label values inside each contour, which is scored by distance.
    """

    view: View
    view_name: str
    stem: str
    structure: str = "left ventricle"
    regions: dict[str, int] = field(default_factory=lambda: {"blood_pool": BLOOD_POOL, "myocardium": MYOCARDIUM})
    contours: dict[str, list[int]] = field(
        default_factory=lambda: {"endocardium": [BLOOD_POOL], "epicardium": [BLOOD_POOL, MYOCARDIUM]}
    )

    @property
    def values(self) -> list[int]:
        return list(self.regions.values())

    @property
    def dice_names(self) -> list[str]:
        return [f"dice_{region}" for region in self.regions]

    @property
    def measures(self) -> list[str]:
        return [*self.dice_names, *(f"{contour}_mm" for contour in self.contours)]


TARGETS: Final[dict[Task, Target]] = {
    "sa": Target("sa", "short-axis", label_name("sa")),
    "2ch": Target("2ch", "two-chamber", label_name("2ch")),
    "3ch": Target("3ch", "three-chamber", label_name("3ch")),
    "4ch": Target("4ch", "four-chamber", label_name("4ch")),
    "sa_rv": Target(
        "sa",
        "short-axis",
        "rv_sa",
        "right ventricle",
        regions={"right_ventricle": RIGHT_VENTRICLE},
        contours={"endocardium": [RIGHT_VENTRICLE]},
    ),
}
