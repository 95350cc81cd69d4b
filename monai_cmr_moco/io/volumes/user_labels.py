"""Putting the user's label files on a study's planes and frames."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import mode

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.choices import Choices
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.core.plane import Cine, Plane, matching_frame
from monai_cmr_moco.io.names import END_SYSTOLE
from monai_cmr_moco.io.volumes import labels, phases
from monai_cmr_moco.io.volumes.files import VolumeFile, by_grid
from monai_cmr_moco.io.volumes.labels import LabelCine
from monai_cmr_moco.io.volumes.planes import frames_by_grid, planes_of
from monai_cmr_moco.selection.inventory import Inventory


@dataclass(frozen=True)
class _LabelFiles:
    """The files that show a left ventricle, with their values, and those that show only the right one."""

    values: dict[VolumeFile, tuple[int, ...]]
    right: Sequence[VolumeFile]

    def on(self, plane: Plane, file: VolumeFile) -> LabelCine | None:
        cine = labels.labels_on(plane, file.volume, self.values[file])
        # Only a stack tells that the slices beyond it are blank.
        if cine is None or not (cine.is_in_file or file.volume.shape[2] > 1):
            return None
        alike = (other for other in self.right if other.rank[:2] == file.rank[:2])
        rights = filter(None, (labels.labels_on(plane, other.volume, (1,)) for other in alike))
        return replace(
            cine, right=next((r for r in rights if r.is_in_file and r.frame_count == cine.frame_count), None)
        )


def add_labels(found: Inventory, files: Sequence[VolumeFile], images: Sequence[VolumeFile], choices: Choices) -> None:
    """Give each plane the best of the label files that lie on it. Those of a view without images add its planes."""
    right = [file for file in files if file.name.is_right_ventricle]
    known = _LabelFiles(_ventricles(found, [file for file in files if file not in right], choices), right)
    ranked = sorted(known.values, key=_preference)
    placed: set[VolumeFile] = set()
    used: set[VolumeFile] = set()
    frames = _Frames(images, ranked)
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
        if file.rank[1] and not used:
            what = "end-systole" if file.name.phase == END_SYSTOLE else "a later phase"
            message = f"{file.file} labels {what}, but no image of that phase tells which frame it is; add that image."
            raise StudyError(message, "mismatched phases")
        reason = "labels of a phase that no image shows" if file.rank[1] else "another file labels the same planes"
        found.leave_out(file.file.name, reason, notable=bool(file.rank[1]))

    apart = [file for file in known.values if file not in placed and file.volume.shape[:3] != (1, 1, 1)]
    for file in apart:
        _check_is_another_view(file, found.planes)
    for stills in frames_by_grid(found, apart):
        for plane in planes_of(found, stills[0]):
            found.planes.append(replace(plane, labels=phases.joined([known.on(plane, file) for file in stills])))


def _preference(file: VolumeFile) -> tuple[int, int, bool]:
    is_still, phase, precedence = file.rank
    return phase, precedence, is_still


def _as_cine(by_frame: dict[int, LabelCine], plane: Plane) -> Cine:
    first = next(iter(by_frame.values()))
    if first.frame_count > 1 or list(by_frame) == [plane.first_frame]:
        return first
    return phases.joined([by_frame.get(frame) for frame in range(plane.frame_count)])


class _Frames:
    """Which frames of the cines the label files of single phases show."""

    def __init__(self, images: Sequence[VolumeFile], label_files: Sequence[VolumeFile]) -> None:
        self._numbers = sorted({file.name.phase for file in label_files if not file.is_cine} - {END_SYSTOLE})
        wanted = {file.name.phase for file in label_files if file.rank[1]}
        self._shown: dict[int, dict[str, tuple[int, int]]] = {phase: {} for phase in wanted}
        for best, *others in by_grid(images) if wanted else ():
            stills = others if best.is_cine else [best, *others]
            for position, still in enumerate(stills):
                if still.name.phase in wanted and not still.is_cine and still.is_on_grid_of(best):
                    with suppress(StudyError):
                        frame = phases.frame_like(still.volume, best.volume) if best.is_cine else position
                        if frame is not None:
                            count = best.volume.shape[3] if best.is_cine else len(stills)
                            self._shown[still.name.phase][best.file.name] = frame, count

    def of(self, files: Sequence[VolumeFile], plane: Plane) -> dict[int, VolumeFile]:
        """The best of the ranked ``files`` for each frame of the plane. A cine of labels stands for all."""
        if files and files[0].is_cine:
            return {0: files[0]}
        by_frame: dict[int, VolumeFile] = {}
        for file in files:
            if not file.is_cine and (frame := self._frame(file, plane)) is not None and frame < plane.frame_count:
                by_frame.setdefault(frame, file)
        return by_frame

    def _frame(self, file: VolumeFile, plane: Plane) -> int | None:
        phase = file.name.phase
        if shown := self._shown.get(phase):  # An image of that phase tells, best the plane's own.
            frame, count = shown.get(plane.source) or next(iter(shown.values()))
            is_comparable = count == plane.frame_count or min(count, plane.frame_count) > 2
            return matching_frame(frame, count, plane.frame_count) if is_comparable else None
        if phase == END_SYSTOLE:
            return None
        if len(self._numbers) == plane.frame_count:
            return self._numbers.index(phase)
        if phase and file.name.subject:  # ACDC counts from 1.
            return phase - 1
        if phase == self._numbers[0]:
            return plane.first_frame
        return phase if self._numbers[0] == 0 else None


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
        is_parallel = geometry.angle_between(plane.affine, file.volume.affine) < geometry.SAME_VIEW_DEGREES
        if is_named_alike or is_parallel or not file.volume.has_position:
            message = f"{file.file} is not on the grid of {plane.source}; save it with that spacing and position."
            raise StudyError(message, "labels on another grid")


def _ventricles(found: Inventory, files: Sequence[VolumeFile], choices: Choices) -> dict[VolumeFile, tuple[int, ...]]:
    """The label files that show a left ventricle, with their values."""
    shown: dict[VolumeFile, tuple[int, ...] | None] = {}
    unclear = {}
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
        elif clear and (file.name.is_atria or any(map(file.is_on_grid_of, clear))):
            found.leave_out(file.file.name, "labels of the atria or another structure, not of the left ventricle")
        else:
            raise refusal
    usual = (BLOOD_POOL, MYOCARDIUM)
    return {file: labels.with_right_ventricle(file.volume, shown[file] or usual) for file in files if file in shown}


def _are_of_one_stack(a: VolumeFile, b: VolumeFile) -> bool:
    are_slices = a.volume.shape[2] == b.volume.shape[2] == 1 and not a.name.is_whole_view
    return are_slices and geometry.are_parallel(a.volume.affine, b.volume.affine) and not a.is_on_grid_of(b)
