"""From DICOM files in any arrangement to the cine planes that they hold."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Final

from monai_cmr_moco.errors import StudyError
from monai_cmr_moco.io import limits, names
from monai_cmr_moco.io.candidate import Candidate, Findings
from monai_cmr_moco.io.choices import Choices
from monai_cmr_moco.io.dicom import kinds, timing
from monai_cmr_moco.io.dicom.cine import DicomCine
from monai_cmr_moco.io.dicom.damage import note_broken_files, note_stray_files
from monai_cmr_moco.io.dicom.frames import DicomFile, Frame, Pose, read_header
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.pose import pose_affine

_NOT_A_CINE: Final = "not a cine, such as a localiser or late enhancement"
_ENOUGH_FRAMES: Final = 8
_SAME_ECHO_MS: Final = 0.3

Group = tuple[str, list[Frame]]  # A plane's source, and its frames in any order.


def find_cines(files: Sequence[StudyFile], choices: Choices) -> Findings:
    """The planes in those of ``files`` that are DICOM."""
    headers = {file: read_header(file) for file in files}
    found = Findings()
    dicom = [header for header in headers.values() if header]
    for header in dicom:
        if header.kind == kinds.NOT_MR:
            found.leave_out(_series_source(header), kinds.NOT_MR)
    groups = [group for series in _series(dicom, found) for group in _planes(series)]
    reasons = _reasons(groups)
    for (source, frames), reason in zip(groups, reasons, strict=True):
        if choices.leaves_out(source):
            found.leave_out_by_choice(source)
        elif reason and not choices.keeps(source):
            found.leave_out(source, reason)
        else:
            limits.check_limit(source, len(frames), limits.MAX_FRAMES, "frames")
            limits.check_limit(source, len(found.planes) + 1, limits.MAX_PLANES, "planes in one study")
            found.planes.append(_candidate(source, frames, order=len(found.planes)))
    note_broken_files(found, headers, choices)
    note_stray_files(found, dicom)
    return found


def _series_source(header: DicomFile) -> str:
    return header.file.name if header.series is None else header.series.source or header.file.name


def _series(headers: Sequence[DicomFile], found: Findings) -> list[list[Frame]]:
    """The frames of each series in the order of acquisition, with one of each image that was exported twice."""
    frames: dict[object, Frame] = {}
    for frame in (frame for header in headers for frame in header.frames):
        identity = (frame.series.uid, frame.pose, frame.frame_number, frame.instance_number, frame.trigger_ms)
        if frames.setdefault((frame.instance_uid or frame.file, *identity), frame) is not frame:
            found.leave_out(f"copies in {frame.series.source or frame.file.folder or 'the study'}", "exported twice")
    # Some anonymisers give every file a series UID of its own.
    sizes = Counter(frame.series.uid for frame in frames.values())
    series = defaultdict(list)
    for frame in frames.values():
        uid, number, patient, *_ = frame.series
        series[number or 0, uid if sizes[uid] > 1 else "", patient].append(frame)
    return [series[key] for key in sorted(series, key=lambda key: (key[0], series[key][0].acquisition_time, key))]


def _planes(series: Sequence[Frame]) -> Iterator[Group]:
    """A series' frames by position, kind of image and breath-hold."""
    exact = defaultdict(list)
    for frame in sorted(series, key=lambda frame: (frame.instance_number or 0, frame.frame_number or 0)):
        exact[frame.pose, frame.kind, round(frame.echo_ms or 0, 1)].append(frame)
    places: list[tuple[Pose, object, list[Frame]]] = []
    for (pose, *sort), frames in exact.items():
        # Only a cine's positions need a tolerance, and a volume of many slices would make the search slow.
        recent = places[-64:]
        match = next((place for place in recent if place[1] == sort and _is_same_pose(place[0], pose)), None)
        if match:
            match[2].extend(frames)
        else:
            places.append((pose, sort, frames))
    holds = [hold for *_, frames in places for hold in timing.breath_holds(frames)]
    source = series[0].series.source or holds[0][0].file.name
    for number, hold in enumerate(holds, start=1):
        yield (source if len(holds) == 1 else f"{source}#{number}"), hold


def _is_same_pose(a: Pose, b: Pose) -> bool:
    """Whether two frames differ by no more than the rounding of their numbers."""
    return a.shape == b.shape and all(
        len(first) == len(second) and all(abs(x - y) <= tolerance for x, y in zip(first, second, strict=True))
        for first, second, tolerance in zip(a[:3], b[:3], (0.2, 0.01, 0.01), strict=True)
    )


def _reasons(groups: Sequence[Group]) -> list[str | None]:
    """Why each group is not used, if it is not."""
    firsts, counts = [frames[0] for _, frames in groups], [len(frames) for _, frames in groups]
    declared = [first.kind for first in firsts]
    if not any(kind is None and count > 1 for kind, count in zip(declared, counts, strict=True)):
        # Where everything is derived, as in our own output, there is nothing that it could be confused with.
        declared = [None if kind == names.DERIVED else kind for kind in declared]
    lengths = [count for kind, count in zip(declared, counts, strict=True) if kind is None and count > 1]
    fewest = max(2, min(_ENOUGH_FRAMES, median(lengths) / 2)) if lengths else 1
    described = [names.other_kind(first.series.description) for first in firsts]
    facts = list(zip(firsts, counts, declared, described, strict=True))
    cines = [first for first, count, kind, hint in facts if count >= fewest and not (kind or hint)]
    flow = [first for first in firsts if first.kind == names.FLOW]

    def reason(first: Frame, count: int, kind: str | None, hint: str | None) -> str | None:
        if kind or count < fewest:
            return kind or hint or _NOT_A_CINE
        if any(_is_twin(first, other) for other in flow):
            return names.FLOW
        return hint if hint and (count == 1 or not _passes_for_a_cine(first, cines)) else None

    return [reason(*fact) for fact in facts]


def _passes_for_a_cine(frame: Frame, cines: Sequence[Frame]) -> bool:
    """Whether a series whose description says otherwise was acquired like the ``cines``, on a plane of its own."""
    if any(_is_same_pose(frame.pose, cine.pose) for cine in cines):
        return False
    return not cines or any(abs((frame.echo_ms or 0) - (cine.echo_ms or 0)) < _SAME_ECHO_MS for cine in cines)


def _is_twin(frame: Frame, other: Frame) -> bool:
    """Whether a frame is the plain image that a flow sequence gives along with the ``other``."""
    return frame.series.uid == other.series.uid and frame.pose == other.pose


def _agreed(frames: Sequence[Frame], uid: str) -> str:
    """The UID that most of the frames state, or nothing if an anonymiser has given each file its own."""
    ((value, count),) = Counter(getattr(frame.series, uid) for frame in frames).most_common(1)
    return value if 2 * count > len(frames) else ""


def _candidate(source: str, frames: Sequence[Frame], order: int) -> Candidate:
    frames = timing.in_time_order(frames, source)
    first = frames[0]
    thickness = first.thickness if first.thickness and 0.1 < first.thickness < 100 else 1.0
    affine = pose_affine(*first.pose[:3], thickness)
    if affine is None:
        message = f"{first.file.name} has no usable position, orientation or pixel spacing; export it again with them."
        raise StudyError(message, "missing geometry")
    cine = DicomCine(tuple(frames), timing.phases(frames))
    interval = timing.frame_interval_ms(frames)
    return Candidate(
        view="sa",
        index=0,
        affine=affine,
        shape=first.pose.shape,
        source=source,
        cine=cine,
        frame_interval_ms=interval,
        series=f"{first.series.number} {first.series.uid}",
        order=order,
        hint=names.hinted_view(first.series.description),
        patient=first.series.patient,
        exam=f"{_agreed(frames, 'study')} {_agreed(frames, 'frame_of_reference')}",
        under_stress=names.mentions_stress(first.series.description),
        beat_ms=first.beat_ms if first.beat_ms and 200 < first.beat_ms < 3000 else None,
    )
