"""Which of a study's DICOM planes are plain cines."""

from collections.abc import Sequence
from enum import IntEnum
from statistics import median
from typing import Final

from monai_cmr_moco.core import geometry
from monai_cmr_moco.io import descriptions
from monai_cmr_moco.io.dicom import kinds
from monai_cmr_moco.io.dicom.frames import Frame

_ENOUGH_FRAMES: Final = 8
_SAME_ECHO_MS: Final = 0.3


class _Objection(IntEnum):
    """How a plane's headers speak against its being a plain cine, from least to most."""

    NOTHING = 0
    ONE_ATTRIBUTE = 1  # DERIVED or an inversion time, which some scanners and archives give every cine.
    DESCRIPTION = 2
    COPY = 3  # Drawn on or moved, so it never fills in for an original.
    RULED_OUT = 4


def _described(frame: Frame) -> str | None:
    return descriptions.other_kind(frame.series.description)


def _objection(frames: Sequence[Frame]) -> _Objection:
    kind, described, is_still = frames[0].kind, _described(frames[0]), len(frames) == 1
    if kind not in kinds.MAY_BE_CINES or (is_still and (described or kind == kinds.INVERSION_TIME)):
        return _Objection.RULED_OUT
    if kind == kinds.CORRECTED or described == descriptions.DERIVED:
        return _Objection.COPY
    return _Objection.DESCRIPTION if described else _Objection.ONE_ATTRIBUTE if kind else _Objection.NOTHING


def reasons_against(planes: Sequence[Sequence[Frame]]) -> list[str | None]:
    """Why each plane is not used, if it is not. The plainest cines come first, and others only fill their gaps."""
    objections = list(map(_objection, planes))
    moving = [(objection, len(frames)) for frames, objection in zip(planes, objections, strict=True) if len(frames) > 1]
    lengths = [length for objection, length in moving if objection < _Objection.RULED_OUT]
    fewest = max(2, min(_ENOUGH_FRAMES, median(lengths) / 2)) if lengths else 1
    flow = {(frames[0].series.uid, frames[0].pose) for frames in planes if frames[0].kind == descriptions.FLOW}
    stack = _stack_of_one_phase(planes, objections)
    reasons: dict[int, str | None] = {}
    used: list[tuple[Frame, _Objection]] = []
    for n in sorted(range(len(planes)), key=objections.__getitem__):
        first, objection, count = planes[n][0], objections[n], len(planes[n])
        stated = first.kind or _described(first)
        plainer = [frame for frame, other in used if other < objection]
        if objection == _Objection.RULED_OUT or (count < fewest and n not in stack):
            few = f"not a cine, or only a part of one: it has {count} frames"
            reasons[n] = stated or (few if count > 1 else "not a cine, such as a localiser or late enhancement")
        elif (first.series.uid, first.pose) in flow:  # The plain image that a flow sequence gives as well.
            reasons[n] = descriptions.FLOW
        elif plainer and not _fills_a_gap(first, objection, plainer):
            reasons[n] = stated
        else:
            reasons[n] = None
            used.append((first, objection))
    return [reasons[n] for n in range(len(planes))]


def _stack_of_one_phase(planes: Sequence[Sequence[Frame]], objections: Sequence[_Objection]) -> set[int]:
    """The single images that make a stack across all the cines and were acquired like them, if no cine is a slice."""
    affines = {n: frames[0].pose.affine for n, frames in enumerate(planes) if not objections[n]}
    plain = {n: affine for n, affine in affines.items() if affine is not None}
    cines = [n for n in plain if len(planes[n]) > 1]
    stills = [
        n
        for n in plain
        if len(planes[n]) == 1
        and all(geometry.are_perpendicular(plain[n], plain[cine]) for cine in cines)
        and _has_echo_of(planes[n][0], [planes[cine][0] for cine in cines])
    ]
    is_stack = geometry.holds_stack([plain[n] for n in stills]) and not geometry.holds_stack([plain[n] for n in cines])
    return set(stills) if is_stack else set()


def _has_echo_of(frame: Frame, cines: Sequence[Frame]) -> bool:
    return any(abs((frame.echo_ms or 0) - (cine.echo_ms or 0)) < _SAME_ECHO_MS for cine in cines)


def may_be_missed(frames: Sequence[Frame], used: Sequence[Frame]) -> bool:
    """Whether a plane that is left out may be wanted: nothing rules it out, and nothing replaces it."""
    return _objection(frames) <= _Objection.ONE_ATTRIBUTE and not _shares_a_plane(frames[0], used)


def _fills_a_gap(frame: Frame, objection: _Objection, cines: Sequence[Frame]) -> bool:
    """Whether a doubtful series has a plane of its own and, unless merely derived, was acquired like ``cines``."""
    if objection == _Objection.COPY or frame.pose.affine is None or _shares_a_plane(frame, cines):
        return False
    is_only_derived = objection == _Objection.ONE_ATTRIBUTE and frame.kind == descriptions.DERIVED
    return is_only_derived or _has_echo_of(frame, cines)


def _shares_a_plane(frame: Frame, others: Sequence[Frame]) -> bool:
    own, planes = frame.pose.affine, (other.pose.affine for other in others)
    return own is not None and any(plane is not None and geometry.are_same_plane(own, plane) for plane in planes)
