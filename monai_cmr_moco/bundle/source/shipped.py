"""How the shipped weights were made, and what ``evaluate.json`` measured for them."""

from dataclasses import dataclass

from monai_cmr_moco.core.views import View


@dataclass(frozen=True)
class Release:
    """One view's weights. Dice is (blood pool, myocardium) on the validation subjects at end-diastole.

    Attributes:
        data: What the network learnt from.
        validation: What it was measured on.
        overrides: The settings given to train.json.
    """

    data: str
    validation: str
    overrides: str
    dice: tuple[float, float]
    start_dice: tuple[float, float]
    paper_dice: tuple[float, float]


def _long_axis(slices: int, subjects: int, drawn: int) -> str:
    return (
        f"{slices} images of {subjects} Sunnybrook subjects, all model-labelled: a vision-language model drew the "
        f"contours of {drawn}, and a U-Net predicted the rest"
    )


_LONG_AXIS_OVERRIDES = "--max_epochs 6 --learning_rate 0.000003"

RELEASES: dict[View, Release] = {
    "sa": Release(
        data="1,516 slices of 80 ACDC subjects, labelled by ACDC's clinical experts, and 645 slices of 31 Sunnybrook "
        "subjects, model-labelled by a U-Net",
        validation="the stacks of 20 other ACDC subjects, with their experts' labels",
        overrides="--max_epochs 60 --val_interval 12",
        dice=(0.967, 0.894),
        start_dice=(0.963, 0.891),
        paper_dice=(0.948, 0.821),
    ),
    "2ch": Release(
        data=_long_axis(233, 18, 40),
        validation="9 model-labelled images of 6 other Sunnybrook subjects",
        overrides=_LONG_AXIS_OVERRIDES,
        dice=(0.971, 0.897),
        start_dice=(0.971, 0.899),
        paper_dice=(0.968, 0.825),
    ),
    "3ch": Release(
        data=f"{_long_axis(311, 23, 52)}. Many are five-chamber views",
        validation="8 model-labelled images of 6 other Sunnybrook subjects",
        overrides=_LONG_AXIS_OVERRIDES,
        dice=(0.972, 0.911),
        start_dice=(0.969, 0.909),
        paper_dice=(0.959, 0.821),
    ),
    "4ch": Release(
        data=_long_axis(518, 30, 75),
        validation="7 model-labelled images of 6 other Sunnybrook subjects",
        overrides=_LONG_AXIS_OVERRIDES,
        dice=(0.960, 0.880),
        start_dice=(0.960, 0.877),
        paper_dice=(0.966, 0.846),
    ),
}
