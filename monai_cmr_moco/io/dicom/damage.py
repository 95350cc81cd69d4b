"""Which cines a broken file belongs to. It is an error for those, and only a note otherwise."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import mode
from typing import cast

from monai_cmr_moco.core.choices import Choices
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.io import descriptions
from monai_cmr_moco.io.dicom import kinds
from monai_cmr_moco.io.dicom.cine import DicomCine
from monai_cmr_moco.io.dicom.frames import DicomFile, Frame, Series
from monai_cmr_moco.io.files import DAMAGED, StudyFile, damaged
from monai_cmr_moco.selection.inventory import Inventory


def note_broken_files(found: Inventory, headers: Mapping[StudyFile, DicomFile | None], choices: Choices) -> None:
    """Put the error of each file that cannot be read on the planes that it may belong to.

    Raises:
        StudyError: If a whole cine may have been lost with such a file.
    """
    intact = [header for header in headers.values() if header and header.frames]
    poses = defaultdict(set)
    for frame in (frame for header in intact for frame in header.frames):
        poses[frame.series.uid].add(frame.pose)
    folders = {header.file.folder for header in intact}
    patterns = {_name_pattern(header.file) for header in intact}
    is_enhanced = any(_frames(plane)[0].frame_number for plane in found.planes)
    incomplete = _incomplete(found.planes)
    for file, header in headers.items():
        if header is None and (file.name.lower().endswith((".dcm", ".ima")) or _name_pattern(file) in patterns):
            header = DicomFile(file, error=damaged(file))
        if header is None or header.error is None or header.kind in (kinds.NOT_MR, kinds.SEGMENTATION):
            continue
        if header.series and choices.leaves_out(header.series.source or str(file)):
            continue
        if header.series:
            owners = [plane for plane in found.planes if _is_of(plane, header.series)]
            # Single images at several positions are a localiser; at one, they may be what is left of a cine.
            is_other = (
                header.kind or descriptions.other_kind(header.series.description) or len(poses[header.series.uid]) > 1
            )
            is_lost = not owners and not is_other
        else:
            owners = [plane for plane in incomplete if file.folder in {frame.file.folder for frame in _frames(plane)}]
            is_lost = file.folder not in folders or is_enhanced
        if is_lost:
            raise header.error
        _mark_damaged(found, owners, header.error)
        found.leave_out(str(header.file), "truncated or corrupt")


def note_stray_files(found: Inventory, headers: Sequence[DicomFile]) -> None:
    """Where a cine lacks a frame and a lone file of its series was left out, that file is its error."""
    incomplete = _incomplete(found.planes)
    used = {frame.file for plane in found.planes for frame in _frames(plane)}
    alike = Counter(_appearance(header) for header in headers)
    for header in headers if incomplete else ():
        if header.series and not header.error and header.file not in used and alike[_appearance(header)] <= 2:
            owners = [plane for plane in incomplete if _is_of(plane, header.series)]
            message = f"{header.file} lacks the position of the other frames of its cine, or differs from them"
            _mark_damaged(found, owners, StudyError(f"{message}; export it again.", DAMAGED))


def _appearance(header: DicomFile) -> object:
    series = header.series and (header.series.uid, header.series.number, header.series.patient)
    return series, header.kind, *((frame.pose, frame.echo_ms) for frame in header.frames[:1])


def _mark_damaged(found: Inventory, owners: Sequence[Plane], error: StudyError) -> None:
    orders = {plane.acquisition.order for plane in owners if not plane.acquisition.damage}
    found.planes = [p.acquired(damage=error) if p.acquisition.order in orders else p for p in found.planes]


def _frames(plane: Plane) -> tuple[Frame, ...]:
    return cast(DicomCine, plane.cine).frames


def _is_of(plane: Plane, series: Series) -> bool:
    own = _frames(plane)[0].series
    return bool((series.uid and series.uid == own.uid) or (series.number is not None and series.number == own.number))


def _name_pattern(file: StudyFile) -> str:
    return f"{file.folder}/{re.sub(r'[0-9]+', '0', file.basename)}"


def _incomplete(planes: Sequence[Plane]) -> list[Plane]:
    """The planes that seem to lack a frame."""
    usual = mode(len(_frames(plane)) for plane in planes) if planes else 0
    return [
        plane
        for plane in planes
        if len(_frames(plane)) < max(plane.frame_count, _frames(plane)[0].stated_count or usual)
    ]
