"""Running the reader, and comparing what comes of it."""

import numpy as np

from monai_cmr_moco.io import Choices, find_studies, read_study
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.steps import find_shifts


def located(path):
    (location,) = find_studies([path])
    return location


def read(path, use_labels=False, only_view=None, **choices):
    return read_study(located(path), Choices(**choices), use_labels=use_labels, only_view=only_view)


def aligned(path, use_labels=False, **choices):
    return find_shifts(located(path), Settings(use_labels=use_labels, choices=Choices(**choices)))


def reasons(study):
    return {note.source: note.reason for note in study.left_out}


def assert_same_shifts(result, expected, tolerance_mm=0.02):
    assert [plane.name for plane in result.study.planes] == [plane.name for plane in expected.study.planes]
    misses = np.linalg.norm(result.correction.shifts - expected.correction.shifts, axis=1)
    assert misses.max() < tolerance_mm, misses
