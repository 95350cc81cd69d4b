"""Putting the user's label files on a study's planes and frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import mode

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.choices import Choices
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.core.plane import Cine, Plane
from monai_cmr_moco.io.names import END_SYSTOLE
from monai_cmr_moco.io.volumes import labels, phases
from monai_cmr_moco.io.volumes.files import VolumeFile
from monai_cmr_moco.io.volumes.label_cine import LabelCine, labels_on
from monai_cmr_moco.io.volumes.planes import frames_by_grid, planes_of
from monai_cmr_moco.selection.inventory import Inventory


@dataclass(frozen=True)
class _LabelFiles:
    """The files that show a left ventricle, with their values, and those that show only the right one."""

    values: dict[VolumeFile, tuple[int, ...]]
    right: Sequence[VolumeFile]

    def on(self, plane: Plane, file: VolumeFile) -> LabelCine | None:
        cine = labels_on(plane, file.volume, self.values[file])
        # Only a stack tells that the slices beyond it are blank.
        if cine is None or not (cine.is_in_file or file.volume.shape[2] > 1):
            return None
        alike = (other for other in self.right if (other.is_cine, other.phase) == (file.is_cine, file.phase))
        rights = filter(None, (labels_on(plane, other.volume, (1,)) for other in alike))
        right = next((other for other in rights if other.is_in_file and other.frame_count == cine.frame_count), None)
        return replace(cine, right=right)


def add_labels(found: Inventory, files: Sequence[VolumeFile], images: Sequence[VolumeFile], choices: Choices) -> None:
    """Give each plane the best of the label files that lie on it. Those of a view without images add its planes."""
    right = [file for file in files if file.name.is_right_ventricle]
    known = _LabelFiles(_ventricles(found, [file for file in files if file not in right], choices), right)
    ranked = sorted(known.values, key=lambda file: (file.phase, file.name.precedence, not file.is_cine))
    placed: set[VolumeFile] = set()
    used: set[VolumeFile] = set()
    frames = phases.FrameFinder(images, ranked)
    for position, plane in enumerate(found.planes):
        cines = {file: cine for file in ranked if (cine := known.on(plane, file))}
        cines = {file: cine for file, cine in cines.items() if cine.is_in_file} or cines
        placed.update(cines)
        if by_frame := frames.of(list(cines), plane):
            for file in by_frame.values():
                _check_moved_alike(file, plane)
            used.update(by_frame.values())
            found.planes[position] = replace(plane, labels=_as_cine({n: cines[f] for n, f in by_frame.items()}, plane))
    for file in (file for file in ranked if file in placed - used):
        if not used:
            what = "end-systole" if file.name.phase == END_SYSTOLE else "one phase"
            message = f"{file.file} labels {what}, but no image of that phase tells which frame it is; add that image."
            raise StudyError(message, "mismatched phases")
        reason = "labels of a phase that no image shows" if file.phase else "another file labels the same planes"
        found.leave_out(file.source, reason, notable=bool(file.phase))

    # 3D Slicer saves an empty segmentation as one voxel.
    apart = [file for file in known.values if file not in placed and file.volume.shape[:3] != (1, 1, 1)]
    for file in apart:
        _check_is_another_view(file, found.planes)
    for stills in frames_by_grid(found, apart):
        for plane in planes_of(found, stills[0]):
            found.planes.append(replace(plane, labels=phases.joined([known.on(plane, file) for file in stills])))


def _as_cine(by_frame: dict[int, LabelCine], plane: Plane) -> Cine:
    first = next(iter(by_frame.values()))
    if first.frame_count > 1 or list(by_frame) == [plane.first_frame]:
        return first
    return phases.joined([by_frame.get(frame) for frame in range(plane.frame_count)])


def _check_moved_alike(file: VolumeFile, plane: Plane) -> None:
    if file.volume.is_corrected and not plane.acquisition.is_corrected:
        raise StudyError(
            f"{file.file} was corrected by cmr-moco and {plane.source} was not, so they do not match; give the "
            "corrected images with it, or the original labels.",
            "corrected labels on raw images",
        )


def _check_is_another_view(file: VolumeFile, planes: Sequence[Plane]) -> None:
    """Refuse labels that lie on no plane, unless they are plainly of a view that has no image."""
    for plane in planes:
        _check_moved_alike(file, plane)
        is_named_alike = plane.acquisition.view_is_given and plane.view == file.name.view
        is_parallel = geometry.are_nearly_parallel(plane.affine, file.volume.affine)
        if is_named_alike or is_parallel or not file.volume.has_position:
            advice = "save it with that spacing and position"
            if file.volume.has_position and np.allclose(plane.affine[:3, :2], file.volume.affine[:3, :2], atol=0.01):
                advice = "it is shifted, as corrected labels are, so give it with the images that it was drawn on"
            raise StudyError(f"{file.file} is not on the grid of {plane.source}; {advice}.", "labels on another grid")


def _ventricles(found: Inventory, files: Sequence[VolumeFile], choices: Choices) -> dict[VolumeFile, tuple[int, ...]]:
    """The label files that show a left ventricle, with their values."""
    shown: dict[VolumeFile, tuple[int, ...] | None] = {}
    unclear = {}
    only_atria = all(file.name.is_atria for file in files)
    for file in files:
        is_told = only_atria or not file.name.is_atria or choices.keeps(file.source)
        try:
            shown[file] = (choices.label_values if is_told else None) or labels.ventricle_values(file.volume)
        except StudyError as error:
            if error.cause != labels.NO_VENTRICLE:
                raise
            unclear[file] = error
    clear = {file: values for file, values in shown.items() if values}
    for file, refusal in unclear.items():
        # A slice at the base or the apex may show too little by itself.
        if neighbours := [values for other, values in clear.items() if _are_of_one_stack(file, other)]:
            shown[file] = mode(neighbours)
        elif clear and (file.name.is_atria or any(map(file.is_on_grid_of, clear))):
            found.leave_out(file.source, "labels of the atria or another structure, not of the left ventricle")
        else:
            raise refusal
    usual = (BLOOD_POOL, MYOCARDIUM)
    return {file: labels.with_right_ventricle(file.volume, shown[file] or usual) for file in files if file in shown}


def _are_of_one_stack(a: VolumeFile, b: VolumeFile) -> bool:
    are_slices = a.volume.shape[2] == b.volume.shape[2] == 1 and not a.name.is_whole_view
    return are_slices and geometry.are_parallel(a.volume.affine, b.volume.affine) and not a.is_on_grid_of(b)
