"""From NIfTI, NRRD and MetaImage files under any names to the planes and the labels that they hold."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import mode

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.choices import Choices
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.plane import Acquisition, Plane, matching_frame
from monai_cmr_moco.io import limits, names
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.names import VolumeName
from monai_cmr_moco.io.volumes import labels, phases
from monai_cmr_moco.io.volumes.volume import Volume, VolumeCine
from monai_cmr_moco.selection.inventory import Inventory


@dataclass(eq=False)
class VolumeFile:
    """A file with what its name says. It is opened only if it is used, or if its name says too little.

    Attributes:
        stack: The study's short-axis cine, which tells whether the file's third axis is time.
    """

    file: StudyFile
    name: VolumeName
    stack: Volume | None = None

    @cached_property
    def _opened(self) -> Volume:
        return Volume.open(self.file)

    @cached_property
    def volume(self) -> Volume:
        return self._opened.beside_stack(self.stack.affine, self.stack.shape[3]) if self.stack else self._opened


def relate_to_stack(files: Sequence[VolumeFile]) -> None:
    """Tell each file of the short-axis cine, if there is one."""
    for file in sorted(files, key=lambda file: (names.named_axis(file.file.name) != "short", file.name.is_labels)):
        with suppress(StudyError):  # Whoever needs the file will say so.
            stack = file._opened if file.name.view in ("sa", None) else None
            if stack and stack.shape[3] > 1 and (stack.shape[2] > 1 or names.named_axis(file.file.name) == "short"):
                for other in files:
                    other.stack = stack
                return


def label_files(files: Sequence[VolumeFile], may_be_broken: bool) -> list[VolumeFile]:
    """The files that hold labels: by their name if that is a standard one, and otherwise by their content."""
    verdicts: dict[VolumeFile, bool | None] = {file: file.name.is_labels for file in files}
    for file in files:
        if not file.name.view:
            with suppress(StudyError) if may_be_broken else nullcontext():
                verdicts[file] = labels.is_label_file(file.volume)
    # Among label files, a blank one labels a slice beyond the ventricle.
    blank_is_labels = any(verdicts.values())
    return [
        file
        for file, verdict in verdicts.items()
        if verdict or (verdict is None and (blank_is_labels or file.name.is_labels))
    ]


def add_image_planes(found: Inventory, files: Sequence[VolumeFile]) -> None:
    """Add the planes of the image files, each at its earliest phase and as a cine where there is one."""
    used = _one_file_per_grid(files, found)
    starts = _end_diastoles(used, files, found)
    subject = next((file.name.subject for file in used if file.name.subject), "")
    for file in used:
        for plane in _planes(file, found):
            plane = replace(plane, cine=VolumeCine(file.volume, plane.index), first_frame=starts[file])
            found.planes.append(plane.acquired(patient=file.name.subject or subject))


def _end_diastoles(used: Sequence[VolumeFile], files: Sequence[VolumeFile], found: Inventory) -> dict[VolumeFile, int]:
    """Each used file's frame at end-diastole: that which an image named ``_ED`` shows, or else in phase with those."""
    starts = {}
    for still in (file for file in files if file.name.is_end_diastole and file not in used):
        with suppress(StudyError):  # A broken still is not needed, and a broken cine fails when it is read.
            for cine in (file for file in used if file.volume.shape[3] > 1 and _is_same_grid(file, still)):
                if (frame := phases.frame_like(still.volume, cine.volume)) is None:
                    reason = f"{still.file.name} is no frame of {cine.file.name}, so it sets no phase"
                    found.notices.append(Notice("note", "unknown_phase", reason))
                else:
                    starts[cine] = frame
    if late := [f"frame {frame} of {cine.file.name}" for cine, frame in starts.items() if frame]:
        reason = f"end-diastole, from which --frames counts, is {' and '.join(late)}"
        found.notices.append(Notice("note", "late_end_diastole", reason))
    frame, count = next(((frame, cine.volume.shape[3]) for cine, frame in starts.items()), (0, 1))
    return {file: starts.get(file, matching_frame(frame, count, file.volume.shape[3])) for file in used}


def _add_label_planes(found: Inventory, file: VolumeFile, values: tuple[int, int]) -> None:
    planes = _planes(file, found)
    found.planes += [replace(plane, labels=labels.LabelCine(file.volume, plane.index, values)) for plane in planes]


def add_labels(found: Inventory, files: Sequence[VolumeFile], choices: Choices) -> None:
    """Give each plane the best of the label files that lie on it. Without images, the labels are the planes."""
    values = _ventricles(files, choices, found)
    if not found.planes:
        for file in _one_file_per_grid(list(values), found):
            _add_label_planes(found, file, values[file])
        return
    ranked = sorted(_of_one_phase(list(values), found), key=_rank)
    for file in ranked:
        on_planes = [labels.labels_on(plane, file.volume, values[file]) for plane in found.planes]
        if not any(on_planes):
            _check_is_another_view(file, found.planes)
            _add_label_planes(found, file, values[file])
        elif all(plane.labels for plane, cine in zip(found.planes, on_planes, strict=True) if cine):
            found.leave_out(file.file.name, "labels of planes that another file labels too")
        else:
            found.planes = [
                replace(plane, labels=plane.labels or cine) for plane, cine in zip(found.planes, on_planes, strict=True)
            ]
    if ranked and ranked[0].name.phase == names.END_SYSTOLE and not all(plane.labels for plane in found.planes):
        message = f"{ranked[0].file.name} labels end-systole but not every plane has such labels; add the missing ones."
        raise StudyError(message, "mismatched phases")


def _check_is_another_view(file: VolumeFile, planes: Sequence[Plane]) -> None:
    """Refuse labels that lie on no plane, unless they are plainly of a view that has no image."""
    normal = geometry.plane_normal(file.volume.affine)
    for plane in planes:
        is_named_alike = plane.acquisition.view_is_given and plane.view == file.name.view
        if is_named_alike or abs(plane.normal @ normal) > 0.99 or not file.volume.has_position:
            message = f"{file.file.name} is not on the grid of {plane.source}; save it with that size and affine."
            raise StudyError(message, "labels on another grid")


def _ventricles(files: Sequence[VolumeFile], choices: Choices, found: Inventory) -> dict[VolumeFile, tuple[int, int]]:
    """The label files that show a left ventricle, with its values."""
    shown, unclear = {}, {}
    only_atria = all(file.name.is_atria for file in files)
    for file in files:
        is_told = only_atria or not file.name.is_atria or choices.keeps(file.file.name)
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
        elif clear and (file.name.is_atria or any(_is_same_grid(file, other) for other in clear)):
            found.leave_out(file.file.name, "labels of the atria or another structure, not of the left ventricle")
        else:
            raise refusal
    return {file: shown[file] or (BLOOD_POOL, MYOCARDIUM) for file in files if file in shown}


def _are_of_one_stack(a: VolumeFile, b: VolumeFile) -> bool:
    normals = [geometry.plane_normal(file.volume.affine) for file in (a, b)]
    are_slices = a.volume.shape[2] == b.volume.shape[2] == 1 and not a.name.is_whole_view
    return are_slices and bool(abs(normals[0] @ normals[1]) > 0.999) and not _is_same_grid(a, b)


def _rank(file: VolumeFile) -> tuple[int, int, bool]:
    is_cine = file.volume.shape[3] > 1
    return 0 if is_cine else file.name.phase, file.name.precedence, not is_cine


def _of_one_phase(files: Sequence[VolumeFile], found: Inventory) -> list[VolumeFile]:
    """The files without those of end-systole, unless there are no others."""
    late = [file for file in files if file.name.phase == names.END_SYSTOLE]
    if len(late) == len(files):
        return late
    for file in late:
        found.leave_out(file.file.name, "another phase: end-diastole is used")
    return [file for file in files if file not in late]


def _is_same_grid(a: VolumeFile, b: VolumeFile) -> bool:
    return a.volume.shape[:3] == b.volume.shape[:3] and np.allclose(a.volume.affine, b.volume.affine, atol=0.01)


def _one_file_per_grid(files: Sequence[VolumeFile], found: Inventory) -> list[VolumeFile]:
    """Without the files that hold other phases of another's planes. Repeated slices stay."""
    files = _of_one_phase(files, found)
    named = defaultdict(list)
    for file in files:
        named[file.name.view, file.name.number].append(file)
    kept = []
    for file in files:
        rivals = named[file.name.view, file.name.number]
        if not file.name.view:
            rivals = [other for other in files if _is_same_grid(file, other)]
        best = min(rivals, key=_rank)
        if _rank(file) > _rank(best):
            found.leave_out(
                file.file.name,
                f"the same planes as {best.file.name}, which is used",
                notable=file.name.is_labels and not best.name.is_labels,
            )
        elif file is not best and file.name.view:
            message = (
                f"{best.file.name} and {file.file.name} are the same view; use --leave-out, or give each study alone."
            )
            raise StudyError(message, "ambiguous files")
        else:
            kept.append(file)
    return kept


def _planes(file: VolumeFile, found: Inventory) -> list[Plane]:
    volume, name, source = file.volume, file.name, file.file.name
    count = volume.shape[2]
    limits.check_limit(source, len(found.planes) + count, limits.MAX_PLANES, "planes in one study")
    acquisition = Acquisition(
        series=source,
        view_is_given=name.view is not None,
        index_is_given=name.is_whole_view or count > 1,
        patient=name.subject or "",
        hint=names.hinted_view(source),
        under_stress=names.mentions_stress(source),
        has_position=volume.has_position,
    )
    return [
        Plane(
            view=name.view or "sa",
            index=index,
            affine=geometry.slice_affine(volume.affine, index),
            shape=volume.shape[:2],
            source=source,
            frame_interval_ms=volume.frame_interval_ms,
            acquisition=replace(acquisition, order=len(found.planes) + index),
        )
        for index in range(count)
    ]
