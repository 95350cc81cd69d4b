"""The shape model's volume, mass and Dice on simulated hearts and, if CMR_MOCO_DATA is set, on unseen ACDC hearts.

python -m benchmarks.shape_model
"""

import os
import sys
from pathlib import Path

import numpy as np

from monai_cmr_moco.core.section import Section
from monai_cmr_moco.simulation import DISEASES, Disease, simulate_study
from monai_cmr_moco.ventricle.measures import MYOCARDIUM_G_PER_ML
from monai_cmr_moco.ventricle.shape_model import fit_shape_model
from monai_cmr_moco.ventricle.shape_model.stacks import read_stack

SEEDS = range(4000, 4020)


def scores(sections: list[Section], cavity_ml: float, muscle_ml: float) -> list[float]:
    fit = fit_shape_model(sections)
    return [100 * (fit.volume_ml / cavity_ml - 1), 100 * (fit.mass_g / MYOCARDIUM_G_PER_ML / muscle_ml - 1), fit.dice]


def simulated_scores(seed: int, disease: Disease | None) -> list[float]:
    still, moving = (simulate_study(seed, motion_mm=mm, disease=disease, labels_only=True) for mm in (0, 4))
    volumes = still.subject.heart.ventricle.volumes_ml()
    return [*scores(still.sections(), *volumes), fit_shape_model(moving.sections()).dice]


def acdc_scores(path: Path) -> list[float]:
    sections = read_stack(path)
    _, cavity, muscle = sum(section.labels.ravel().bincount(minlength=3) for section in sections).tolist()
    voxel_ml = abs(sections[0].affine.det().item()) / 1000
    return scores(sections, cavity * voxel_ml, muscle * voxel_ml)


def print_row(title: str, rows: list[list[float]]) -> None:
    volume, mass, *dice = np.transpose(rows)
    cells = [f"{errors.mean():+.1f} ± {errors.std(ddof=1):.1f}" for errors in (volume, mass)]
    cells += [f"{values.mean():.3f}" for values in dice] + ["–"] * (2 - len(dice))
    print(f"| {title} | {len(rows)} | {' | '.join(cells)} |")


def main() -> None:
    print("| Hearts | n | Volume error (%) | Mass error (%) | SSM Dice | SSM Dice with 4 mm of motion |")
    print("|---|---|---|---|---|---|")
    for disease in (None, *DISEASES):
        print_row(f"Simulated, {disease or 'healthy'}", [simulated_scores(seed, disease) for seed in SEEDS])
    if data := os.environ.get("CMR_MOCO_DATA"):
        for phase in ("ED", "ES"):
            paths = sorted(Path(data).glob(f"validation/sa/acdc*_{phase}_label.nii.gz"))
            print_row(f"ACDC, {phase}", [acdc_scores(path) for path in paths])
    else:
        print("CMR_MOCO_DATA is not set, so the real hearts are skipped.", file=sys.stderr)


if __name__ == "__main__":
    main()
