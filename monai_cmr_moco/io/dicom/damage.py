"""Which cines a broken file belongs to. It is an error for those, and only a note otherwise."""

import re
from collections.abc import Mapping
from dataclasses import replace
from statistics import mode
from typing import cast

from monai_cmr_moco.io.candidate import Candidate, Findings
from monai_cmr_moco.io.choices import Choices
from monai_cmr_moco.io.dicom import kinds
from monai_cmr_moco.io.dicom.cine import DicomCine
from monai_cmr_moco.io.dicom.frames import DicomFile
from monai_cmr_moco.io.files import StudyFile, damaged


def with_damage(found: Findings, headers: Mapping[StudyFile, DicomFile | None], choices: Choices) -> Findings:
    """``found``, with the error of each broken file on the planes that it may belong to.

    Raises:
        StudyError: If a whole cine may have been lost with a broken file.
    """
    intact = [header for header in headers.values() if header and header.frames]
    series = {header.series.uid for header in intact if header.series}
    folders = {header.file.folder for header in intact}
    patterns = {_name_pattern(header.file) for header in intact}
    for file, header in headers.items():
        if header is None and (file.name.lower().endswith((".dcm", ".ima")) or _name_pattern(file) in patterns):
            header = DicomFile(file, error=damaged(file))
        if header is None or header.error is None or header.kind == kinds.NOT_MR:
            continue
        if header.series and choices.leaves_out(header.series.source or file.name):
            continue
        if header.series:
            owners = [plane for plane in found.planes if _cine(plane).frames[0].series.uid == header.series.uid]
            is_lost = header.series.uid not in series and header.kind is None
        else:
            owners = _incomplete(found.planes, file.folder)
            is_lost = file.folder not in folders or any(_cine(plane).frames[0].frame_number for plane in found.planes)
        if is_lost and (header.series or headers[file] or file.name.lower().endswith((".dcm", ".ima"))):
            raise header.error
        found.planes = [
            replace(plane, damage=plane.damage or header.error) if plane in owners else plane for plane in found.planes
        ]
        found.leave_out(file.name, "truncated or corrupt")
    return found


def _cine(plane: Candidate) -> DicomCine:
    return cast(DicomCine, plane.cine)


def _name_pattern(file: StudyFile) -> str:
    return f"{file.folder}/{re.sub(r'[0-9]+', '0', file.basename)}"


def _incomplete(planes: list[Candidate], folder: str) -> list[Candidate]:
    """The planes with files in ``folder`` that seem to lack a frame."""
    usual = mode(len(_cine(plane).frames) for plane in planes) if planes else 0
    return [
        plane
        for plane in planes
        if any(frame.file.folder == folder for frame in _cine(plane).frames)
        and len(_cine(plane).frames) < max(plane.frame_count, _cine(plane).frames[0].stated_count or usual)
    ]
