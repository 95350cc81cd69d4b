"""Every experiment of the comparison, on one study."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import nan
from time import perf_counter
from typing import Final, Literal

import numpy as np

from monai_cmr_moco.alignment import METHODS, align
from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.study import Study, StudyLocation
from monai_cmr_moco.evaluation.contour_distance import mean_contour_distance
from monai_cmr_moco.io import Choices, read_study
from monai_cmr_moco.io.writers.shifts import PlaneShift, plane_shifts, read_shifts
from monai_cmr_moco.pipeline.job import explain_failure
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.steps import segmenter_for
from monai_cmr_moco.selection import select_and_label
from monai_cmr_moco.simulation import simulate_study
from monai_cmr_moco.simulation.files import TRUTH_FILE
from monai_cmr_moco.simulation.motion import known_correction
from monai_cmr_moco.simulation.scoring import table_errors
from monai_cmr_moco.ventricle.shape_model import ShapeModel, fit_shape_model

Labels = Literal["own", "fcn"]


@dataclass(frozen=True)
class Experiment:
    """A row of the table: a method, and the labels that it aligns. Without labels, it is scored on the best at hand."""

    name: str
    title: str
    method: str | None
    labels: Labels | None = None


EXPERIMENTS: Final = (
    Experiment("none", "No correction", None),
    Experiment("nmi", "NMI", "nmi"),
    Experiment("own_ssd", "Own labels, ssd", "ssd", "own"),
    Experiment("own_joint", "Own labels, joint", "joint", "own"),
    Experiment("fcn_ssd", "FCN labels, ssd", "ssd", "fcn"),
    Experiment("fcn_joint", "FCN labels, joint", "joint", "fcn"),
)


@dataclass(frozen=True)
class Outcome:
    """One experiment on one study. A figure is NaN where it could not be measured.

    Attributes:
        study: The study's name.
        experiment: The experiment's name.
        failure: Why it failed; empty if it did not.
        scored_on: The labels that the figures were measured on.
        mcd_mm: The mean contour distance.
        mcd_pixels: The same in short-axis pixels.
        ssm_dice: Of the shape model, fitted to the corrected stack.
        error_mm: The mean in-plane distance from the true shifts, for a study that comes with them.
        seconds: For the alignment, and for the segmentation where the networks' labels are aligned.
    """

    study: str
    experiment: str
    failure: str = ""
    scored_on: Labels | None = None
    mcd_mm: float = nan
    mcd_pixels: float = nan
    ssm_dice: float = nan
    error_mm: float = nan
    seconds: float = nan


@dataclass(frozen=True, eq=False)
class _Labelled:
    study: Study
    sections: list[Section]
    labels: Labels
    seconds: float


def run_experiments(location: StudyLocation, settings: Settings, model: ShapeModel) -> Iterator[Outcome]:
    """The outcome of each experiment that the study has the images or labels for. A fault is an outcome too."""
    labelled: dict[Labels, _Labelled] = {}
    failures: dict[Labels | None, str] = {}
    for labels in ("own", "fcn"):
        try:
            if found := _label(location, settings, labels):
                labelled[labels] = found
        except Exception as error:
            failures[labels] = explain_failure(error, location)[0]
    # As in the paper, a method that needs no labels is scored on the user's own, if there are any.
    reference = labelled.get("own") or labelled.get("fcn")
    if reference is None:
        failures[None] = failures.get("fcn") or failures["own"]

    for experiment in EXPERIMENTS:
        source = labelled.get(experiment.labels) if experiment.labels else reference
        if experiment.labels in failures:
            yield Outcome(location.name, experiment.name, failures[experiment.labels])
        elif source and reference and (experiment.method != "nmi" or _has_images(source.study)):
            try:
                yield _measure(experiment, source, reference, _truth(location), model)
            except Exception as error:
                yield Outcome(location.name, experiment.name, explain_failure(error, location)[0])


def warm_up(settings: Settings) -> None:
    """Run the networks and the aligners once, so that no study's time includes loading them."""
    sections = simulate_study().sections()
    segmenter_for(settings).segment(
        [Section.of_image(s.view, s.affine, s.image) for s in sections if s.image is not None]
    )
    for method in METHODS:
        align(sections, method)


def read_with_any_labels(location: StudyLocation, choices: Choices) -> Study:
    """The study with the user's labels, or without if it has none."""
    try:
        return read_study(location, choices, use_labels=True)
    except StudyError as error:
        if error.cause != "no labels":
            raise
    return read_study(location, choices)


def _has_images(study: Study) -> bool:
    return all(plane.cine for plane in study.planes)


def _label(location: StudyLocation, settings: Settings, labels: Labels) -> _Labelled | None:
    study = (read_with_any_labels if labels == "own" else read_study)(location, settings.choices)
    if any(plane.labels for plane in study.planes) != (labels == "own"):
        return None
    start = perf_counter()
    study, sections = select_and_label(study, segmenter_for(settings), settings.frames, settings.choices)
    return _Labelled(replace(study, name=location.name), sections, labels, perf_counter() - start)


def _truth(location: StudyLocation) -> list[PlaneShift]:
    path = location.paths[0] / TRUTH_FILE
    return read_shifts(path) if path.is_file() else []


def _measure(
    experiment: Experiment, source: _Labelled, reference: _Labelled, truth: list[PlaneShift], model: ShapeModel
) -> Outcome:
    sections, start = source.sections, perf_counter()
    if experiment.method:
        correction = align(sections, experiment.method)
        seconds = perf_counter() - start + (source.seconds if experiment.labels == "fcn" else 0)
    else:
        correction, seconds = known_correction(np.zeros((len(sections), 3))), nan
    corrected = correction.apply(sections)
    if np.isnan(mcd_mm := mean_contour_distance(corrected)):
        raise StudyError(f"{source.study.name} has no short-axis and long-axis contours that cross.", "no crossing")
    try:
        dice = fit_shape_model(corrected, model).dice
    except StudyError:
        dice = nan
    pixel_mm = float(np.mean([geometry.pixel_spacing(plane.affine) for plane in source.study.of_view("sa")]))
    errors = table_errors(reference.sections, plane_shifts(Result(source.study, (), sections, correction)), truth)
    error_mm = float(errors.in_plane.mean()) if errors else nan
    return Outcome(
        source.study.name, experiment.name, "", source.labels, mcd_mm, mcd_mm / pixel_mm, dice, error_mm, seconds
    )
