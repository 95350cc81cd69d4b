"""The user's own studies with known motion added, to compare methods on."""

from collections.abc import Sequence
from pathlib import Path
from zlib import crc32

import numpy as np

from monai_cmr_moco.core.errors import MocoError, StudyError
from monai_cmr_moco.core.staging import staged_folder
from monai_cmr_moco.core.study import Study, StudyLocation
from monai_cmr_moco.io import Choices, find_studies, read_study
from monai_cmr_moco.pipeline.job import explain_failure
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.selection import select_planes
from monai_cmr_moco.simulation import Breathing, add_motion
from monai_cmr_moco.simulation.files import TRUTH_FILE, read_truth, write_study, write_truth


def write_moved_studies(
    inputs: Sequence[Path], output: Path, breathing: Breathing, seed: int, choices: Choices
) -> tuple[int, list[str]]:
    """Copy each study into the new folder ``output`` as NIfTI, with its planes' positions moved and with the truth.

    That undoes the added motion, and any that the study's own ``truth.csv`` knew of.

    Returns:
        How many were written, and why each of the others failed.
    """
    if any(output.resolve().is_relative_to(path.resolve()) for path in inputs):
        raise MocoError(f"{output} lies within an input, which it would become part of; choose a folder outside.")
    locations, segmenter, failures = find_studies(inputs), Segmenter(), []
    with staged_folder(output) as folder:
        for location in locations:
            # By name, so that a study's motion does not depend on which others are there.
            rng = np.random.default_rng([seed, crc32(location.name.encode(errors="replace"))])
            try:
                study = select_planes(_read_with_any_labels(location, choices), segmenter)
                moved, shifts = add_motion(study, breathing, rng)
                if (earlier := read_truth(location, study)) is not None:
                    shifts += earlier
                if np.isnan(shifts).any():
                    raise MocoError(f"The {TRUTH_FILE} of {location.name} lacks some of its planes; mend or remove it.")
                with staged_folder(folder / location.name) as place:
                    write_study(moved, place)
                    write_truth(moved, shifts, place)
            except Exception as error:
                failures.append(explain_failure(error, location)[0])
    return len(locations) - len(failures), failures


def _read_with_any_labels(location: StudyLocation, choices: Choices) -> Study:
    try:
        return read_study(location, choices, use_labels=True)
    except StudyError as error:
        if error.cause != "no labels":
            raise
    return read_study(location, choices)
