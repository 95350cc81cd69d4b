"""Every experiment of the comparison, on one study."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from math import nan
from time import perf_counter
from typing import Any, Final, Literal

import numpy as np

from monai_cmr_moco.alignment import METHODS, align
from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.evaluation.contour_distance import mean_contour_distance
from monai_cmr_moco.pipeline.batches import segmenter_for
from monai_cmr_moco.pipeline.job import explain_failure
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.steps import find_shifts
from monai_cmr_moco.simulation import shift_errors, simulate_study
from monai_cmr_moco.simulation.files import read_truth
from monai_cmr_moco.simulation.motion import known_correction
from monai_cmr_moco.simulation.scoring import shows_ventricle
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
    """A study with one kind of labels, as ``joint`` corrects it, and the seconds that it took to read and label."""

    result: Result
    labels: Labels
    seconds: float
    truth: Floats | None

    def suits(self, method: str | None) -> bool:
        sections = self.result.sections
        if method == "nmi" and any(section.image is None for section in sections):
            return False
        return method in (None, "joint") or any(section.view != "sa" for section in sections)


def run_experiments(location: StudyLocation, settings: Settings, model: ShapeModel) -> Iterator[Outcome]:
    """The outcome of each experiment that the study has the files for. A fault is an outcome too."""
    sources: dict[Labels | None, _Labelled | str | None] = {
        labels: _label(location, settings, labels) for labels in ("own", "fcn")
    }
    # As in the paper, a method that needs no labels is scored on the user's own, if there are any.
    sources[None] = sources["own"] if isinstance(sources["own"], _Labelled) else sources["fcn"] or sources["own"]
    for experiment in EXPERIMENTS:
        source, outcome = sources[experiment.labels], Outcome(location.name, experiment.name)
        if isinstance(source, str):
            yield replace(outcome, failure=source)
        elif source and source.suits(experiment.method):
            try:
                yield replace(outcome, scored_on=source.labels, **_measure(experiment, source, model))
            except Exception as error:
                yield replace(outcome, failure=explain_failure(error, location)[0])


def warm_up(settings: Settings) -> None:
    """Run the networks and the aligners once, so that no study's time includes loading them."""
    sections = simulate_study().sections()
    segmenter_for(settings).segment(sections)
    for method in METHODS:
        align(sections, method)


def _label(location: StudyLocation, settings: Settings, labels: Labels) -> _Labelled | str | None:
    """The study with these labels; or why that failed; or None if it lacks the files for them."""
    try:
        start = perf_counter()
        result = find_shifts(location, replace(settings, method="joint", use_labels=labels == "own"))
        found = perf_counter()
        align(result.sections)
        seconds = found - start - (perf_counter() - found)
        if any(plane.labels for plane in result.study.planes) != (labels == "own"):
            return None
        return _Labelled(result, labels, seconds, read_truth(location, result.study))
    except Exception as error:
        message, cause = explain_failure(error, location)
        return None if cause == "no labels" and labels == "own" else message


def _measure(experiment: Experiment, source: _Labelled, model: ShapeModel) -> dict[str, Any]:
    study, sections, figures = source.result.study, source.result.sections, {}
    correction, start = known_correction(np.zeros((len(sections), 3))), perf_counter()
    if experiment.method:
        correction = align(sections, experiment.method)
        figures["seconds"] = perf_counter() - start + (source.seconds if experiment.labels == "fcn" else 0)
    corrected = correction.apply(sections)
    figures["mcd_mm"] = mean_contour_distance(corrected)
    figures["mcd_pixels"] = figures["mcd_mm"] / np.mean([geometry.pixel_spacing(p.affine) for p in study.of_view("sa")])
    # Every method is scored on the same slices: those that ``joint`` takes for the ventricle.
    ventricle = [status != "no_ventricle" for status in source.result.correction.statuses]
    with suppress(StudyError):
        figures["ssm_dice"] = fit_shape_model(list(compress(corrected, ventricle)), model).dice
    judged = np.array([shows_ventricle(section) for section in sections])
    if source.truth is not None and judged.any():
        normals = np.array([plane.normal for plane in study.planes])
        errors = shift_errors(correction.shifts.numpy(force=True)[judged], source.truth[judged], normals[judged])
        figures["error_mm"] = errors.in_plane.mean()
    return figures
