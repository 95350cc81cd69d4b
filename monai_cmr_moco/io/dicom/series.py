"""From DICOM files in any arrangement to the cine planes that they hold."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from statistics import mode

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.choices import Choices
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import pose_affine
from monai_cmr_moco.core.grouping import grouped
from monai_cmr_moco.core.plane import Acquisition, Plane
from monai_cmr_moco.core.study import LeftOut
from monai_cmr_moco.io import descriptions, limits
from monai_cmr_moco.io.dicom import kinds, series_filter, timing
from monai_cmr_moco.io.dicom.cine import DicomCine
from monai_cmr_moco.io.dicom.damage import note_broken_files, note_stray_files
from monai_cmr_moco.io.dicom.frames import DicomFile, Frame, read_header
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.selection.inventory import Inventory, Unplaced

_UNNUMBERED = "unnumbered series"

Group = tuple[str, list[Frame]]  # A plane's source, and its frames in any order.


def add_dicom_planes(found: Inventory, files: Sequence[StudyFile], choices: Choices) -> list[StudyFile]:
    """Add the cines in those of ``files`` that are DICOM, and return the segmentations among them."""
    headers: dict[StudyFile, DicomFile | None] = {}
    header = None
    for file in files:
        headers[file] = header = read_header(file, header.header_bytes if header else 0)
    dicom = [header for header in headers.values() if header]
    segmentations = []
    for header in dicom:
        source = (header.series and header.series.source) or _UNNUMBERED
        if header.kind == kinds.NOT_MR:
            found.leave_out(source, kinds.NOT_MR)
        elif header.kind == kinds.SEGMENTATION and choices.leaves_out(source):
            found.leave_out_by_choice(source)
        elif header.kind == kinds.SEGMENTATION:
            segmentations.append(header.file)
    ordinals = count(1)  # In place of file names, which are often UIDs.
    groups = [
        group
        for series in _series(dicom, found)
        for group in _planes(series, series[0].series.source or f"series u{next(ordinals)}")
    ]
    reasons = series_filter.reasons_against([frames for _, frames in groups])
    cines = [frames for (_, frames), reason in zip(groups, reasons, strict=True) if not reason]
    usual_count = mode(map(len, cines)) if cines else 0
    for (source, frames), reason in zip(groups, reasons, strict=True):
        if choices.leaves_out(source):
            found.leave_out_by_choice(source)
        elif reason and not choices.keeps(source):
            _leave_out(found, source, frames, reason, [cine[0] for cine in cines])
        else:
            limits.check_limit(source, len(frames), limits.MAX_FRAMES, "frames")
            limits.check_limit(source, len(found.planes) + 1, limits.MAX_PLANES, "planes in one study")
            _add_plane(found, source, timing.in_time_order(frames, source), usual_count)
    note_broken_files(found, headers, choices)
    note_stray_files(found, dicom)
    return segmentations


def _leave_out(found: Inventory, source: str, frames: Sequence[Frame], reason: str, used: Sequence[Frame]) -> None:
    may_be_missed = reason != descriptions.FLOW and series_filter.may_be_missed(frames, used)
    found.left_out.append(item := LeftOut(source, reason, notable=may_be_missed and len(frames) > 1))
    if may_be_missed and (affine := frames[0].pose.affine) is not None:
        found.maybe_needed.append((item, affine))


def _series(headers: Sequence[DicomFile], found: Inventory) -> list[list[Frame]]:
    """The frames of each series in the order of acquisition, with one of each image that was exported twice."""
    frames: dict[object, Frame] = {}
    for frame in (frame for header in headers for frame in header.frames):
        identity = (frame.series.uid, frame.pose, frame.place, frame.trigger_ms)
        if frames.setdefault((frame.instance_uid or frame.file, *identity), frame) is not frame:
            found.leave_out(f"copies in {frame.series.source or _UNNUMBERED}", "exported twice")
    # Some anonymisers give every file a series UID of its own.
    sizes = Counter(frame.series.uid for frame in frames.values())
    series = defaultdict(list)
    for frame in frames.values():
        uid, number, patient, *_ = frame.series
        series[number or 0, uid if sizes[uid] > 1 else "", patient].append(frame)
    return [series[key] for key in sorted(series, key=lambda key: (key[0], series[key][0].acquisition_time, key))]


def _planes(series: Sequence[Frame], source: str) -> Iterator[Group]:
    """A series' frames by position, kind of image and breath-hold."""
    places: list[list[Frame]] = []
    for frames in grouped(sorted(series, key=lambda frame: frame.place), lambda frame: (frame.pose, _contrast(frame))):
        # Only a cine's positions need a tolerance, and a volume of many slices would make the search slow.
        if place := next((place for place in places[-64:] if _are_of_one_plane(place[0], frames[0])), None):
            place.extend(frames)
        else:
            places.append(frames)
    holds = [hold for frames in places for hold in timing.breath_holds(frames)]
    for number, hold in enumerate(holds, start=1):
        yield (source if len(holds) == 1 else f"{source}#{number}"), hold


def _contrast(frame: Frame) -> tuple[str | None, float]:
    return frame.kind, round(frame.echo_ms or 0, 1)


def _are_of_one_plane(a: Frame, b: Frame) -> bool:
    """Whether two frames' grids differ by no more than the rounding of their numbers."""
    return (_contrast(a), a.pose.shape) == (_contrast(b), b.pose.shape) and all(
        len(first) == len(second) and all(abs(x - y) <= tolerance for x, y in zip(first, second, strict=True))
        for first, second, tolerance in zip(a.pose[:3], b.pose[:3], (0.2, 0.01, 0.01), strict=True)
    )


def _agreed(frames: Sequence[Frame], uid: str) -> str:
    """The UID that most of the frames state, or nothing if an anonymiser has given each file its own."""
    ((value, count),) = Counter(getattr(frame.series, uid) for frame in frames).most_common(1)
    return value if 2 * count > len(frames) else ""


def _add_plane(found: Inventory, source: str, frames: Sequence[Frame], usual_count: int) -> None:
    first = frames[0]
    thickness = first.thickness if first.thickness and 0.1 < first.thickness < 100 else 1.0
    affine = pose_affine(*first.pose[:3], thickness)
    if affine is None:
        found.unplaced.append(_unplaced(source, first))
        return
    cine, interval = DicomCine(tuple(frames), timing.phases(frames, usual_count)), timing.frame_interval_ms(frames)
    acquisition = Acquisition(
        series=f"{first.series.number} {first.series.uid}",
        order=len(found.planes),
        view_is_given=False,
        index_is_given=False,
        hint=descriptions.hinted_view(first.series.description),
        patient=first.series.patient,
        study=_agreed(frames, "study"),
        frame_of_reference=_agreed(frames, "frame_of_reference"),
        is_corrected=first.kind == kinds.CORRECTED,
        under_stress=descriptions.mentions_stress(first.series.description),
        beat_ms=first.beat_ms if first.beat_ms and 200 < first.beat_ms < 3000 else None,
        start_ms=first.trigger_ms if interval else None,
        missing_frames=cine.frame_count - len(frames),
    )
    plane = Plane("sa", 0, affine, first.pose.shape, source, cine, frame_interval_ms=interval, acquisition=acquisition)
    found.planes.append(plane)


def _unplaced(source: str, frame: Frame) -> Unplaced:
    at_origin = pose_affine((0, 0, 0), frame.pose.orientation, (1, 1))
    message = (
        f"{frame.file} has no usable position, orientation or pixel spacing; export it again with them, or use "
        f"--leave-out if {source} is not needed."
    )
    normal = None if at_origin is None else geometry.plane_normal(at_origin)
    return Unplaced(source, frame.pose.shape, normal, StudyError(message, "missing geometry"))
