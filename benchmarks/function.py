"""The ventricle's surfaces and measures against the simulator's truth and, if CMR_MOCO_DATA is set, on real studies.

python -m benchmarks.function [--count 5] [--seed 0] [--only simulated|biv-me|acdc]
"""

import argparse
import csv
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import nibabel as nib
import numpy as np
import torch
from scipy.spatial import KDTree

from monai_cmr_moco.alignment import align
from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.core.ventricle import Ventricle
from monai_cmr_moco.pipeline.batches import Executor
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.steps import find_shifts, follow_heartbeat, measure
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.simulation import DISEASES, Breathing, SimulatedStudy, simulate_study
from monai_cmr_moco.ventricle import fit_ventricle, mesh
from monai_cmr_moco.ventricle.borders import Borders
from monai_cmr_moco.ventricle.measures import MYOCARDIUM_G_PER_ML, segment_means

FRAMES = 20
USUAL = {"breathing": Breathing(3, rotation_degrees=0.9), "label_noise_mm": 0.8}
SCENARIOS = {
    **{(disease or "healthy").capitalize(): {"disease": disease} for disease in (None, *DISEASES)},
    "Healthy, 4Ch only": {"views": ("sa", "4ch")},
    "Healthy, stack alone": {"views": ("sa",)},
}


def true_surfaces(simulated: SimulatedStudy, frame: int, rings: int, meridians: int) -> Floats:
    """Both walls (2, rings + 1, meridians, 3) in the simulator's heart frame, evenly spaced from apex to valves."""
    heart, contraction = simulated.subject.heart.ventricle, simulated.contractions[frame]
    azimuth, polar = np.meshgrid(np.arange(meridians) * 2 * np.pi / meridians, np.linspace(0, np.pi, 240))
    rays = np.stack([np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), -np.cos(polar)]).reshape(3, -1)
    rays[:2] -= heart.bend[:, None] * rays[2] / heart.length
    centre = np.append(heart.bend / 4, -(heart.length + heart.descent(contraction)) / 2)[:, None]
    walls = []
    for wall in range(2):
        radii = np.full(polar.size, 40.0)
        for step in 20 / 2 ** np.arange(10):
            radii -= step * np.sign(heart.borders(np.float32(centre + radii * rays), contraction)[wall])
        points = centre + radii * rays
        beyond_valves = heart.borders(points, contraction).base.reshape(polar.shape).T
        for curve, beyond in zip(points.reshape(3, *polar.shape).T, beyond_valves, strict=True):
            travelled = np.append(0, np.linalg.norm(np.diff(curve, axis=0), axis=1).cumsum())
            wanted = np.linspace(0, np.interp(0, np.maximum.accumulate(beyond), travelled), rings + 1)
            walls.append([np.interp(wanted, travelled, coordinate) for coordinate in curve.T])
    return np.reshape(walls, (2, meridians, 3, rings + 1)).transpose(0, 3, 1, 2)


def true_shape(simulated: SimulatedStudy, frame: int) -> tuple[float, float, Floats]:
    """The endocardium's length and circumference, and the AHA segments' thickness as a nearest distance."""
    dense = true_surfaces(simulated, frame, 4 * mesh.RINGS, 3 * mesh.MERIDIANS)
    vertices = dense[:, ::4, ::3].reshape(2, -1, 3)[:, mesh.MERIDIANS - 1 :]
    across = [KDTree(other.reshape(-1, 3)).query(own)[0] for own, other in zip(vertices, dense[::-1], strict=True)]
    return mesh.meridian_length(vertices[0]), mesh.circumference(vertices[0]), segment_means(np.mean(across, axis=0))


def simulated_errors(simulated: SimulatedStudy) -> dict[str, float]:
    """Of the whole chain from labels: alignment, fit and measures. Curves are judged by their mean absolute error."""
    sections = simulated.sections(range(simulated.study.frame_count))
    correction = align([section.at([0]) for section in sections])
    fitted = fit_ventricle(correction.apply(sections), shifts=correction.shifts)
    heart, systole = simulated.subject.heart.ventricle, int(simulated.contractions.argmax())
    contractions, of_frame = np.unique(simulated.contractions, return_inverse=True)
    cavity, muscle = np.array([heart.volumes_ml(contraction, 2.0) for contraction in contractions])[of_frame].T
    (long, wide, thin), (short, narrow, thick) = true_shape(simulated, 0), true_shape(simulated, systole)
    return {
        "Volume curve (ml)": np.abs(fitted.lv_volume_ml - cavity).mean(),
        "EF (points)": fitted.measures["ef_percent"] - 100 * (1 - cavity[systole] / cavity[0]),
        "Mass (%)": 100 * (fitted.measures["mass_g"] / MYOCARDIUM_G_PER_ML / muscle[0] - 1),
        "Thickness (mm)": np.abs(fitted.segment_thickness_mm - [thin, thick]).mean(),
        "GLS (points)": fitted.measures.get("gls_percent", np.nan) - 100 * (short / long - 1),
        "GCS (points)": fitted.measures["gcs_percent"] - 100 * (narrow / wide - 1),
    }


def distances_to(ventricle: Ventricle, borders: Borders, plane: int) -> Floats:
    """Of one plane's contour points in all frames, from the plane of the nearest triangle."""
    found = []
    for frame, wall in np.argwhere(borders.shown[:, plane]):
        points = borders.points[frame, plane, wall, borders.on_wall[frame, plane, wall]] @ borders.axes
        if np.isfinite(corners := (ventricle.endocardium, ventricle.epicardium)[wall][frame][ventricle.faces]).all():
            nearest = corners[KDTree(corners.mean(axis=1)).query(points)[1]]
            normals = geometry.unit(np.cross(nearest[:, 1] - nearest[:, 0], nearest[:, 2] - nearest[:, 0]))
            found.append(np.abs(np.sum((points - nearest[:, 0]) * normals, axis=1)))
    return np.concatenate(found)


def left_out_distances(sections: Sequence[Section]) -> tuple[float, float]:
    """The mean distance in mm of a slice, and of a long-axis view, from surfaces that were fitted without it."""
    borders, found = Borders.of(sections), {True: [], False: []}
    for plane in np.flatnonzero(borders.shown.any(axis=2).mean(axis=0) > 0.5):
        others = list(sections)
        others[plane] = replace(sections[plane], labels=torch.zeros_like(sections[plane].labels))
        found[borders.short_axis[plane]].append(distances_to(fit_ventricle(others), borders, plane))
    return np.concatenate(found[True]).mean(), np.concatenate(found[False]).mean()


def print_simulated(seeds: range) -> None:
    rows = {}
    for title, scenario in SCENARIOS.items():
        options = {"frames": FRAMES, "labels_only": True, "right_ventricle": True, **USUAL, **scenario}
        errors = [simulated_errors(simulate_study(seed, **options)) for seed in seeds]
        rows[title] = {name: np.mean([abs(each[name]) for each in errors]) for name in errors[0]}
    print_table("Simulated, mean absolute error", rows)


def print_biv_me(data: Path) -> None:
    with (data / "biv_me_volumes.csv").open() as file:
        volume, mass = np.array([(row["lv_volume_ml"], row["lv_mass_g"]) for row in csv.DictReader(file)], float).T
    columns = ("EDV (ml)", "ESV (ml)", "Mass (g)", "Mass SD (%)", "Contours (mm)", "Slice left out", "View left out")
    rows = {"biv-me's fit": [volume[0], volume.min(), mass[0], 100 * mass.std() / mass.mean(), *[np.nan] * 3]}
    for title, folder in (("From biv-me's contours", "contours"), ("From the images", "studies")):
        settings, location = Settings(), StudyLocation("siemens_full", (data / folder / "siemens_full",))
        result = measure(follow_heartbeat(find_shifts(location, settings), settings, Executor(settings)), settings)
        names = ("edv_ml", "esv_ml", "mass_g", "mass_sd_percent", "surface_distance_mm")
        left_out = left_out_distances(result.correction.apply(result.cines))
        rows[title] = [*(result.ventricle.measures[name] for name in names), *left_out]
    print_table("siemens_full", {title: dict(zip(columns, row, strict=True)) for title, row in rows.items()})


def acdc_errors(segmenter: Segmenter, images: Sequence[Path], truths: Sequence[Path]) -> dict[str, dict[str, float]]:
    """Of the surfaces and of the plain sums of our labels, against the sums of the experts' at both phases."""
    affine = nib.load(images[0]).affine
    cine, truth = (np.stack([nib.load(path).get_fdata(dtype="f4") for path in paths]) for paths in (images, truths))
    sections = [
        Section.of_image("sa", torch.tensor(geometry.slice_affine(affine, index)), torch.tensor(cine[..., index]))
        for index in range(cine.shape[-1])
    ]
    sections = [replace(s, labels=labels) for s, labels in zip(sections, segmenter.segment(sections), strict=True)]
    correction = align([section.at([0]) for section in sections])
    found = fit_ventricle(correction.apply(sections), shifts=correction.shifts).measures
    left, muscle, right = (
        (truth == value).sum(axis=(1, 2, 3)) * abs(np.linalg.det(affine)) / 1000
        for value in (BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE)
    )
    experts = {
        "EDV (ml)": ("edv_ml", left[0]),
        "EF (points)": ("ef_percent", 100 * (1 - left[1] / left[0])),
        "Mass (g)": ("mass_g", muscle[0] * MYOCARDIUM_G_PER_ML),
        "RV EDV (ml)": ("rv_edv_ml", right[0]),
        "RV EF (points)": ("rv_ef_percent", 100 * (1 - right[1] / right[0])),
    }
    return {
        title: {column: found.get(prefix + name, np.nan) - value for column, (name, value) in experts.items()}
        for title, prefix in (("Reported", ""), ("Sums of slices", "slices_"))
    }


def print_acdc(data: Path) -> None:
    segmenter, errors = Segmenter(None, torch.device("cpu")), []
    with tempfile.TemporaryDirectory() as folder, ZipFile(data / "right_ventricle.zip") as archive:
        for path in sorted(data.glob("validation/sa/acdc*_ED.nii.gz")):
            images = [path, path.with_name(path.name.replace("_ED", "_ES"))]
            names = [f"validation/{image.name.replace('.nii', '_label.nii')}" for image in images]
            errors.append(acdc_errors(segmenter, images, [Path(archive.extract(name, folder)) for name in names]))
    rows = {
        title: {column: np.mean([abs(each[title][column]) for each in errors]) for column in row}
        for title, row in errors[0].items()
    }
    print_table(f"{len(errors)} ACDC subjects, mean absolute error", rows)


def print_table(title: str, rows: dict[str, dict[str, float]]) -> None:
    columns = next(iter(rows.values()))
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, row in rows.items():
        cells = ("–" if np.isnan(value) else f"{value:.{2 if value < 2 else 1}f}" for value in row.values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=("simulated", "biv-me", "acdc"))
    options = parser.parse_args()
    if options.only in (None, "simulated"):
        print_simulated(range(options.seed, options.seed + options.count))
    if not (data := os.environ.get("CMR_MOCO_DATA")):
        print("CMR_MOCO_DATA is not set, so the real studies are skipped.", file=sys.stderr)
        return
    for name, print_part in (("biv-me", print_biv_me), ("acdc", print_acdc)):
        if options.only in (None, name):
            print_part(Path(data))


if __name__ == "__main__":
    main()
