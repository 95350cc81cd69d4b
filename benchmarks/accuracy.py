"""The aligners' errors on simulated studies and, if CMR_MOCO_DATA is set, their checks on real ones.

python -m benchmarks.accuracy [--count 20] [--seed 0]
"""

import argparse
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from scipy.stats import chi2

from monai_cmr_moco.alignment import METHODS, align
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import EPICARDIUM, find_contours
from monai_cmr_moco.alignment.crossings import find_crossings
from monai_cmr_moco.core.correction import Correction
from monai_cmr_moco.core.geometry import plane_normal, slice_affine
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
    "Stack alone": USUAL | {"views": ("sa",)},
    "Stack alone, severe": USUAL | {"views": ("sa",), "breathing": Breathing(7, rotation_degrees=2.1)},
    "Stack alone, still": USUAL | {"views": ("sa",), "breathing": Breathing(0)},
    "Stack alone, still, aneurysm": USUAL | {"views": ("sa",), "breathing": Breathing(0), "disease": "aneurysm"},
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
        methods = METHODS[:1] if options.get("views") == ("sa",) else METHODS
        errors, inside, flagged = defaultdict(list), [], 0
        for number in range(count):
            simulated = simulate_study(seed * count + number, labels_only="nmi" not in methods, **options)
            corrections = {method: align(simulated.sections(), method) for method in methods}
            errors["none"].extend(simulated.errors().in_plane)
            for method, correction in corrections.items():
                errors[method].extend(simulated.errors(correction.shifts).in_plane)
            errors["3d"].extend(simulated.errors(corrections["joint"].shifts).in_3d)
            inside += covered(simulated, corrections["joint"])
            flagged += bool(corrections["joint"].concerns)
        columns = [*(errors[column] for column in ("none", *METHODS, "3d")), inside]
        cells = [f"{np.mean(column):.2f}" if column else "" for column in columns]
        yield f"| {name} | {' | '.join(cells)} | {flagged} of {count} |"


class RealStudy:
    """The public Siemens study, labelled by the shipped networks."""

    def __init__(self, data: Path) -> None:
        self._frames = (END_DIASTOLE, END_SYSTOLE, *HELD_OUT)
        study = read_study(find_studies([data / "studies" / "siemens_full"])[0])
        self._sections = select_and_label(study, Segmenter(), self._frames)[1]

    def at(self, *frames: int) -> list[Section]:
        return [section.at([self._frames.index(frame) for frame in frames]) for section in self._sections]


def sideways_misses(slices: Sequence[Section], view: Section) -> list[float]:
    """How far in mm each slice lies to one side of a ``view`` that had no part in placing it.

    The view has a shift of its own, so the slices' mean offset is left out.
    """
    batch = PlaneBatch.of([[view, *slices]])
    crossings = find_crossings(batch, find_contours(batch), torch.zeros_like(batch.origins))
    gaps = crossings.gaps.where(crossings.matched, torch.nan)[0, :, 1:, 0]
    offsets = ((gaps[..., 0] - gaps[..., 1]) / 2).nanmean(-1)
    misses = (offsets - offsets.nanmean(1, keepdim=True)).abs()
    return misses[misses.isfinite()].tolist()


def left_out_error(sections: Sequence[Section], method: str | None, keep_other_views: bool = True) -> float:
    """The mean of ``sideways_misses``, with each long-axis view in turn left out of the fit."""
    stack, views = ([s for s in sections if (s.view == "sa") == wanted] for wanted in (True, False))
    misses = []
    for view in views:
        fitted = [*stack, *(other for other in views if keep_other_views and other is not view)]
        moved = align(fitted, method).apply(fitted) if method else fitted
        misses += sideways_misses(moved[: len(stack)], view)
    return float(np.mean(misses))


def hidden_view_errors(sections: Sequence[Section]) -> tuple[float, float]:
    """The slices' mean in-plane distance from where the views put them: uncorrected, and aligned without the views."""
    stack = [section for section in sections if section.view == "sa"]
    alone, normals = align(stack), np.array([plane_normal(section.affine.numpy()) for section in stack])
    kept, reference = np.array(alone.statuses) == "aligned", align(sections).shifts[: len(stack)]
    before, after = (
        shift_errors(shifts[kept], reference[kept], normals[kept]).in_plane.mean()
        for shifts in (torch.zeros_like(reference), alone.shifts)
    )
    return before, after


def acdc_stacks(data: Path) -> Iterator[list[Section]]:
    """The experts' labels of each ACDC validation stack, with end-diastole and end-systole as two frames."""
    for path in sorted((data / "validation" / "sa").glob("acdc*_ED_label.nii.gz")):
        phases = [nib.load(path.with_name(path.name.replace("_ED_", phase))) for phase in ("_ED_", "_ES_")]
        slices = torch.from_numpy(np.stack([phase.dataobj for phase in phases])).byte().unbind(-1)
        yield [Section("sa", torch.from_numpy(slice_affine(phases[0].affine, n)), s) for n, s in enumerate(slices)]


def roughness(stack: Sequence[Section]) -> float:
    """The mean distance in mm of a slice's epicardial centre from the midpoint of its two neighbours'."""
    contours = find_contours(PlaneBatch.of([stack]))
    centres = contours.points[0, 0, :, EPICARDIUM].mean(1).where(contours.closed[0, 0, :, None], torch.nan)
    return float(centres.diff(2, dim=0).norm(dim=1).nanmean() / 2)


def systolic_roughness(stack: Sequence[Section]) -> tuple[float, float]:
    """Before and after the shifts found at end-diastole."""
    diastole, systole = ([section.at([frame]) for section in stack] for frame in (0, 1))
    return roughness(systole), roughness(align(diastole).apply(systole))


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
    yield "\n| Real: distance in mm from a view left out | End-diastole | End-systole | Five other frames |"
    yield "|---|---|---|---|"
    rows = {
        "None": (None,),
        **{f"`{method}`": (method,) for method in METHODS},
        "`joint`, stack alone": ("joint", False),
    }
    for name, way in rows.items():
        errors = [left_out_error(real.at(frame), *way) for frame in (END_DIASTOLE, END_SYSTOLE, *HELD_OUT)]
        yield f"| {name} | {errors[0]:.2f} | {errors[1]:.2f} | {np.mean(errors[2:]):.2f} |"
    before, after = hidden_view_errors(first)
    yield f"\nWith the views hidden, the slices go from {before:.2f} to {after:.2f} mm from where the views put them."


def acdc_row(data: Path) -> str:
    before, after = np.array([systolic_roughness(stack) for stack in acdc_stacks(data)]).T
    return (
        f"On {len(before)} ACDC stacks, shifts from end-diastole take the roughness at end-systole from "
        f"{before.mean():.2f} to {after.mean():.2f} mm. It falls in {(after < before).sum()}, and rises by "
        f"{max((after - before).max(), 0):.2f} mm at most."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20, help="studies in each scenario, and draws of added motion")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(*simulated_rows(arguments.count, arguments.seed), "", sep="\n")
    if data := os.environ.get("CMR_MOCO_DATA"):
        print(*real_rows(RealStudy(Path(data)), arguments.count, arguments.seed), acdc_row(Path(data)), sep="\n")
    else:
        print("CMR_MOCO_DATA is not set, so the real studies are skipped.", file=sys.stderr)


if __name__ == "__main__":
    main()
