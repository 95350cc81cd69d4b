"""From NIfTI, NRRD and MetaImage files under any names to the planes that they hold."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Final

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.plane import Acquisition, Plane, matching_frame
from monai_cmr_moco.io import descriptions, limits, names
from monai_cmr_moco.io.volumes import phases
from monai_cmr_moco.io.volumes.files import VolumeFile, by_grid, by_phase
from monai_cmr_moco.io.volumes.volume import Volume, VolumeCine
from monai_cmr_moco.selection.inventory import Inventory

_FEWEST_FOLDED: Final = 10  # Five slices of two phases.
_USUAL_GAP_MM, _USUAL_LENGTH_MM = 4, 170  # A stack with at least this gap and at most this length is believed.
_FOLD_CONTRAST: Final = 0.5  # How much less a slice differs from itself at another phase than from its neighbour.


def add_image_planes(found: Inventory, files: Sequence[VolumeFile]) -> None:
    """Add the planes of the image files. Files of single phases are joined into a cine where there is none."""
    cines = list(frames_by_grid(found, files))
    used = [frames[0] for frames in cines]
    stills = [file for file in files if not file.is_cine and any(map(file.is_on_grid_of, used))]
    found.image_files += [file.file.full_path for file in stills if [file] not in cines]
    starts = _first_frames(found, used, stills)
    subject = next((file.name.subject for file in used if file.name.subject), "")
    for frames in cines:
        first = frames[0]
        for plane in planes_of(found, first):
            cine = phases.joined([VolumeCine(file.volume, plane.index) for file in frames])
            plane = replace(plane, cine=cine, first_frame=starts[first])
            found.planes.append(plane.acquired(patient=first.name.subject or subject))


def frames_by_grid(found: Inventory, files: Sequence[VolumeFile]) -> Iterator[list[VolumeFile]]:
    """For each set of planes, the file of its cine, or the files of its phases in time order. Repeated slices stay."""
    groups = by_grid(files)
    longest = max((max(group[0].volume.shape[3], len(by_phase(group))) for group in groups), default=0)
    has_diastole = any(group[0].phase < names.END_SYSTOLE for group in groups)
    for group in groups:
        best, used = group[0], by_phase(group)
        if best.is_cine or (len(used) == 2 and longest > 2):  # Two phases cannot be matched with a whole heartbeat.
            used = [best]
        if has_diastole and best.phase == names.END_SYSTOLE:
            reason = "end-systole only, while the other planes show end-diastole"
            for file in group:
                found.leave_out(file.source, reason, notable=True)
            continue
        rivals = [file for file in group[1:] if file.rank == best.rank]
        if rivals and best.name.view and rivals[0].name.view:
            message = f"{best.file} and {rivals[0].file} are the same view; use --leave-out, or give each study alone."
            raise StudyError(message, "ambiguous files")
        for file in (file for file in group if file not in used + rivals):
            found.leave_out(file.source, f"the same planes as {best.file}, which is used")
        yield from (used, *([file] for file in rivals))


def _first_frames(found: Inventory, used: Sequence[VolumeFile], stills: Sequence[VolumeFile]) -> dict[VolumeFile, int]:
    """Each used file's frame at end-diastole: that which an image of that phase shows, or else in phase with those."""
    starts = {}
    for cine in (file for file in used if file.is_cine):
        own = sorted((still for still in stills if still.is_on_grid_of(cine)), key=lambda still: still.rank)
        # ACDC numbers its two phases, and the earlier is end-diastole.
        if own and (own[0].name.is_end_diastole or (own[0].name.subject and len(own) == 2)):
            with suppress(StudyError):  # A broken still is not needed, and a broken cine fails when it is read.
                if (frame := phases.frame_like(own[0].volume, cine.volume)) is None:
                    reason = f"{own[0].file} is no frame of {cine.file}, so it sets no phase"
                    found.notices.append(Notice("note", "unknown_phase", reason))
                else:
                    starts[cine] = frame
    if late := [f"frame {frame} of {cine.file}" for cine, frame in starts.items() if frame]:
        reason = f"end-diastole, from which --frames counts, is {' and '.join(late)}"
        found.notices.append(Notice("note", "late_end_diastole", reason))
    frame, count = next(((frame, cine.volume.shape[3]) for cine, frame in starts.items()), (0, 1))
    return {file: starts.get(file, matching_frame(frame, count, file.volume.shape[3])) for file in used}


def planes_of(found: Inventory, file: VolumeFile) -> list[Plane]:
    """The planes of a file's slices, still without pixels, to follow those ``found``."""
    volume, name, source = file.volume, file.name, file.source
    count = volume.shape[2]
    limits.check_limit(source, count, limits.MAX_FRAMES, "slices")
    _check_not_folded(volume)
    limits.check_limit(source, len(found.planes) + count, limits.MAX_PLANES, "planes in one study")
    acquisition = Acquisition(
        series=source,
        view_is_given=name.view is not None,
        index_is_given=name.is_whole_view or count > 1,
        patient=name.subject or "",
        hint=descriptions.hinted_view(source),
        under_stress=descriptions.mentions_stress(source),
        has_position=volume.has_position,
        is_corrected=volume.is_corrected,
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


def _check_not_folded(volume: Volume) -> None:
    """Refuse a file whose third axis runs through both slices and frames: its header cannot say where they lie."""
    count = volume.shape[2] * volume.shape[3]
    gap = float(np.linalg.norm(volume.affine[:3, 2]))
    if count < _FEWEST_FOLDED or volume.stored_shape[3] > 1 or _USUAL_GAP_MM <= gap <= _USUAL_LENGTH_MM / count:
        return
    images = np.moveaxis(volume.read(range(volume.shape[3]))[:, ::3, ::3], 3, 1).reshape(count, -1).astype(np.float32)
    steps = np.abs(np.diff(images, axis=0)).mean(axis=1)
    for period in (period for period in range(2, count // 2 + 1) if count % period == 0):
        # Either every so many images are the same slice, or runs of so many are.
        is_seam = np.arange(1, count) % period == 0
        within, between = steps[~is_seam], steps[is_seam]
        if period > 2 and np.abs(images[period:] - images[:-period]).mean() < _FOLD_CONTRAST * within.mean():
            slices = period
        elif count > 2 * period and np.quantile(within, 0.9) < _FOLD_CONTRAST * np.quantile(between, 0.3):
            slices = count // period
        else:
            continue
        raise StudyError(
            f"{volume.file} has slices and frames on one axis, it seems {slices} slices of {count // slices} frames; "
            "convert it again with time as its fourth axis, or give its DICOM files.",
            "slices and frames on one axis",
        )
