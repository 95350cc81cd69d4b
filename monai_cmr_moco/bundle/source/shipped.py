"""What the shipped weights learnt from, and what ``evaluate.json`` measured for them."""

from typing import NamedTuple

from monai_cmr_moco.segmentation.weights import Task

TRAINING_DATA = (
    "1,516 short-axis slices of 80 ACDC subjects, labelled by ACDC's clinical experts, and 1,707 short-axis and "
    "long-axis images of Sunnybrook subjects, all model-labelled"
)


class Release(NamedTuple):
    """Each region's Dice on the ``validation`` images at end-diastole and at end-systole, and the paper's own."""

    validation: str
    dice: tuple[float, ...]
    systolic_dice: tuple[float, ...]
    paper_dice: tuple[float, ...] = ()


_ACDC = "the stacks of 20 other ACDC subjects, with their experts' labels"
_SUNNYBROOK = "model-labelled images of 6 other Sunnybrook subjects, {} at end-diastole and {} at end-systole"

RELEASES: dict[Task, Release] = {
    "sa": Release(_ACDC, (0.967, 0.890), (0.933, 0.905), (0.948, 0.821)),
    "2ch": Release(_SUNNYBROOK.format(9, 6), (0.970, 0.897), (0.931, 0.922), (0.968, 0.825)),
    "3ch": Release(_SUNNYBROOK.format(8, 4), (0.970, 0.912), (0.943, 0.917), (0.959, 0.821)),
    "4ch": Release(_SUNNYBROOK.format(7, 6), (0.968, 0.892), (0.942, 0.922), (0.966, 0.846)),
    "sa_rv": Release(_ACDC, (0.946,), (0.871,)),
}
