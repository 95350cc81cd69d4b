"""The aligners' errors on simulated studies and, if CMR_MOCO_DATA is set, their checks on the real study.

python -m benchmarks.accuracy [--count 20] [--seed 0]
"""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.stats import chi2

from monai_cmr_moco.alignment import METHODS, align
from monai_cmr_moco.core.correction import Correction
from monai_cmr_moco.core.geometry import plane_normal
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.evaluation.contour_distance import mean_contour_distance
from monai_cmr_moco.io import find_studies, read_study
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.selection import select_and_label
from monai_cmr_moco.simulation import DISEASES, Breathing, SimulatedStudy, shift_errors, simulate_study

USUAL = {"breathing": Breathing(3, rotation_degrees=0.9), "label_noise_mm": 0.8}
SCENARIOS = {
    "Exact labels, motion in plane": {"breathing": Breathing(3, in_plane_only=True)},
    "Still": USUAL | {"breathing": Breathing(0)},
    "Moderate": USUAL,
    "Severe": USUAL | {"breathing": Breathing(7, rotation_degrees=2.1)},
    "Two slices per breath-hold": USUAL | {"breathing": Breathing(3, slices_per_hold=2, rotation_degrees=0.9)},
    "Motion from left to right": USUAL | {"breathing": Breathing(3, direction=(1, 0, 0), rotation_degrees=0.9)},
    "Two views": USUAL | {"views": ("sa", "2ch", "4ch")},
    "One view": USUAL | {"views": ("sa", "4ch")},
    **{disease.capitalize(): USUAL | {"disease": disease} for disease in DISEASES},
}
# Of the real study's 25 frames.
END_DIASTOLE, END_SYSTOLE, HELD_OUT = 0, 9, (3, 6, 13, 17, 21)


def covered(simulated: SimulatedStudy, correction: Correction) -> list[bool]:
    """Whether each plane's true shift lies in its 95% region."""
    kept = simulated.shows_ventricle
    misses = correction.shifts[kept] - torch.from_numpy(simulated.shifts[kept])
    misses -= misses.mean(0)
    distances = (misses * torch.linalg.solve(correction.covariances[kept], misses)).sum(1)
    return (distances <= chi2.ppf(0.95, 3)).tolist()


def simulated_rows(count: int, seed: int) -> Iterator[str]:
    yield "| Simulated | Uncorrected | `joint` | `ssd` | `nmi` | `joint` in 3D | Coverage | Flagged |"
    yield "|---|---|---|---|---|---|---|---|"
    for name, options in SCENARIOS.items():
        errors, inside, flagged = [], [], 0
        for number in range(count):
            simulated = simulate_study(seed * count + number, **options)
            corrections = {method: align(simulated.sections(), method) for method in METHODS}
            found = [simulated.errors(), *(simulated.errors(c.shifts) for c in corrections.values())]
            errors.append([*(error.in_plane for error in found), found[1].in_3d])
            inside += covered(simulated, corrections["joint"])
            flagged += bool(corrections["joint"].concerns)
        cells = [f"{value:.2f}" for value in (*np.concatenate(errors, axis=1).mean(1), np.mean(inside))]
        yield f"| {name} | {' | '.join(cells)} | {flagged} of {count} |"


class RealStudy:
    """The public Siemens study, labelled by the shipped networks."""

    def __init__(self, data: Path) -> None:
        self._frames = (END_DIASTOLE, END_SYSTOLE, *HELD_OUT)
        study = read_study(find_studies([data / "studies" / "siemens_full"])[0])
        self._sections = select_and_label(study, Segmenter(), self._frames)[1]

    def at(self, *frames: int) -> list[Section]:
        chosen = [self._frames.index(frame) for frame in frames]
        return [replace(s, labels=s.labels[chosen], image=s.image[chosen]) for s in self._sections]


def return_errors(sections: Sequence[Section], count: int, seed: int) -> list[float]:
    """The mean in-plane distance in mm from the first answer, each time that 3 mm of breathing is added."""
    first, rng = align(sections), np.random.default_rng(seed)
    kept = np.array(first.statuses) == "aligned"
    normals = np.array([plane_normal(section.affine.numpy()) for section in sections])
    errors = []
    for _ in range(count):
        moves = torch.from_numpy(Breathing(3).draw(rng, [section.view for section in sections], normals).displacements)
        again = align([section.shifted(move) for section, move in zip(sections, moves, strict=True)])
        errors.append(shift_errors((again.shifts + moves)[kept], first.shifts[kept], normals[kept]).in_plane.mean())
    return errors


def real_rows(real: RealStudy, count: int, seed: int) -> Iterator[str]:
    first = real.at(END_DIASTOLE)
    corrections = {
        "None": Correction(torch.zeros(len(first), 3), ()),
        **{f"`{method}`": align(first, method) for method in METHODS},
        "`joint`, in plane only": align(first, in_plane_only=True),
        "`joint`, with end-systole": align(real.at(END_DIASTOLE, END_SYSTOLE)),
    }
    yield "| Real: MCD in mm | End-diastole | End-systole | Five other frames |"
    yield "|---|---|---|---|"
    for name, correction in corrections.items():
        phases = (first, real.at(END_SYSTOLE), real.at(*HELD_OUT))
        yield f"| {name} | {' | '.join(f'{mean_contour_distance(correction.apply(s)):.2f}' for s in phases)} |"
    errors = return_errors(first, count, seed)
    yield f"\nAfter added motion, `joint` returns to within {np.mean(errors):.2f} mm; the worst is {max(errors):.2f}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20, help="studies in each scenario, and draws of added motion")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(*simulated_rows(arguments.count, arguments.seed), "", sep="\n")
    if data := os.environ.get("CMR_MOCO_DATA"):
        print(*real_rows(RealStudy(Path(data)), arguments.count, arguments.seed), sep="\n")
    else:
        print("CMR_MOCO_DATA is not set, so the real study is skipped.", file=sys.stderr)


if __name__ == "__main__":
    main()
