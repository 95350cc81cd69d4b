"""A study with known motion on disk: NIfTI files, and the true shifts beside them in the format of ``shifts.csv``."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Final

import numpy as np

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.plane import ArrayCine, Cine, Plane
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.study import Study, StudyLocation
from monai_cmr_moco.core.views import VIEWS, image_name, label_name
from monai_cmr_moco.io.writers.matching import find_plane
from monai_cmr_moco.io.writers.shifts import read_shifts, write_shifts
from monai_cmr_moco.io.writers.views import write_view
from monai_cmr_moco.simulation.motion import known_correction

TRUTH_FILE: Final = "truth.csv"


def write_study(study: Study, folder: Path, images: bool = True, labels: bool = True) -> None:
    """Write what the study has of these. A view that is no even stack gets a file for each slice."""
    folder.mkdir(parents=True, exist_ok=True)
    for view in VIEWS:
        planes = study.of_view(view)
        _write_frames([(plane, plane.cine) for plane in planes if images and plane.cine], folder, image_name(view))
        _write_frames([(plane, plane.labels) for plane in planes if labels and plane.labels], folder, label_name(view))


def read_truth(location: StudyLocation, study: Study) -> Floats | None:
    """The true correction (planes, 3), if the study comes with one. NaN for a plane where no row lies."""
    path = location.paths[0] / TRUTH_FILE
    if not path.is_file():
        return None
    rows = read_shifts(path)
    found = (find_plane(plane.affine, plane.shape, rows) for plane in study.planes)
    return np.array([np.full(3, np.nan) if row is None else row.shift for row in found])


def write_truth(study: Study, shifts: Floats, folder: Path) -> None:
    """Write the true correction (planes, 3) of the study."""
    write_shifts(Result(study, (0,), (), known_correction(shifts)), folder / TRUTH_FILE)


def _write_frames(sources: Sequence[tuple[Plane, Cine]], folder: Path, stem: str) -> None:
    if sources:
        pixels = [source.read(range(source.frame_count)) for _, source in sources]
        # Cut off from the files that they were read from, the planes are written where their own affines say.
        planes = [replace(plane, cine=ArrayCine(frames)) for (plane, _), frames in zip(sources, pixels, strict=True)]
        write_view(planes, pixels, folder, stem)
