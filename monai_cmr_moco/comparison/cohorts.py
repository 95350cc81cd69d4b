"""The user's own studies with known motion added, to compare methods on."""

from collections.abc import Sequence
from pathlib import Path
from zlib import crc32

import numpy as np

from monai_cmr_moco.comparison.experiments import read_with_any_labels
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.staging import staged_folder
from monai_cmr_moco.io import Choices, find_studies
from monai_cmr_moco.pipeline.job import explain_failure
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.selection import select_planes
from monai_cmr_moco.simulation import Breathing, add_motion
from monai_cmr_moco.simulation.files import write_study, write_truth


def write_moved_studies(
    inputs: Sequence[Path], output: Path, breathing: Breathing, seed: int, choices: Choices
) -> tuple[int, list[str]]:
    """Copy each study into the new folder ``output`` as NIfTI, with its planes' positions moved and with the truth.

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
                study = select_planes(read_with_any_labels(location, choices), segmenter, choices)
                moved, shifts = add_motion(study, breathing, rng)
                with staged_folder(folder / location.name) as place:
                    write_study(moved, place)
                    write_truth(moved, shifts, place)
            except Exception as error:
                failures.append(explain_failure(error, location)[0])
    return len(locations) - len(failures), failures
