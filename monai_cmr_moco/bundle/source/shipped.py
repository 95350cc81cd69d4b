"""What the shipped weights learnt from, and what ``evaluate.json`` measured for them."""

from dataclasses import dataclass

from monai_cmr_moco.core.views import View

TRAINING_DATA = (
    "1,516 short-axis slices of 80 ACDC subjects, labelled by ACDC's clinical experts, and 1,707 short-axis and "
    "long-axis images of Sunnybrook subjects, all model-labelled"
)


@dataclass(frozen=True)
class Release:
    """One view's scores. Dice is (blood pool, myocardium) on the ``validation`` subjects at end-diastole."""

    validation: str
    dice: tuple[float, float]
    paper_dice: tuple[float, float]


RELEASES: dict[View, Release] = {
    "sa": Release("the stacks of 20 other ACDC subjects, with their experts' labels", (0.967, 0.891), (0.948, 0.821)),
    "2ch": Release("9 model-labelled images of 6 other Sunnybrook subjects", (0.969, 0.897), (0.968, 0.825)),
    "3ch": Release("8 model-labelled images of 6 other Sunnybrook subjects", (0.970, 0.905), (0.959, 0.821)),
    "4ch": Release("7 model-labelled images of 6 other Sunnybrook subjects", (0.970, 0.896), (0.966, 0.846)),
}
