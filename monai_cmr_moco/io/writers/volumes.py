"""The user's own NIfTI, NRRD and MetaImage files, moved with the planes that they show."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import mode

from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.volumes import Volume
from monai_cmr_moco.io.writers.image_file import Encoding
from monai_cmr_moco.io.writers.shifts import PlaneShift
from monai_cmr_moco.io.writers.stacks import Stack, slice_cines


def open_beside(file: Path | StudyFile, planes: Sequence[PlaneShift]) -> Volume:
    """The file with its axes as they are read in the study that has these ``planes``."""
    volume, stack = Volume.open(file), [plane for plane in planes if plane.view == "sa"]
    return volume.beside_stack(stack[0].affine, mode(plane.frame_count for plane in stack)) if stack else volume


def write_moved(
    volume: Volume, shown: Mapping[int, PlaneShift], study: Sequence[PlaneShift], path: Path, *, labels: bool
) -> None:
    """Write the file corrected as the cines are. ``shown`` are its slices' planes, among those of the ``study``."""
    Stack.corrected(shown, study, volume).write(path, slice_cines(volume), Encoding.of(volume), labels=labels)
