"""One DICOM file as a list of frames, whether it is classic or enhanced."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import Floats, pose_affine
from monai_cmr_moco.io import limits
from monai_cmr_moco.io.dicom import kinds
from monai_cmr_moco.io.dicom.elements import UNDEFINED_LENGTH, Attributes, read_attributes
from monai_cmr_moco.io.dicom.pixels import PixelData
from monai_cmr_moco.io.dicom.standard import TAGS
from monai_cmr_moco.io.files import DAMAGED, StudyFile, damaged, decoding


class Series(NamedTuple):
    """What a file says about its series. Only the number may be shown."""

    uid: str
    number: int | None
    patient: str
    study: str
    frame_of_reference: str
    description: str

    @property
    def source(self) -> str | None:
        return None if self.number is None else f"series {self.number}"


class Pose(NamedTuple):
    """A frame's grid as DICOM states it, in LPS mm. The spacing is between rows, then between columns."""

    position: tuple[float, ...]
    orientation: tuple[float, ...]
    spacing: tuple[float, ...]
    shape: tuple[int, int]

    @property
    @lru_cache(maxsize=1024)  # noqa: B019 - Each plane is compared with all the others.
    def affine(self) -> Floats | None:
        """From (column, row) to RAS+ mm, if the values place a plane. Callers must not write to it."""
        return pose_affine(self.position, self.orientation, self.spacing)


@dataclass(frozen=True, eq=False)
class Frame:
    """One 2D image.

    Attributes:
        file: The file that holds it.
        frame_number: Its number from 1 in a multi-frame file, else None.
        place: Its instance number, and its number among the frames of all files that share that in a concatenation.
        kind: What it is, if not part of a plain cine.
        stated_count: The number of frames in its cine, where the file states it.
    """

    file: StudyFile
    frame_number: int | None
    series: Series = field(repr=False)
    instance_uid: str = field(repr=False)
    acquisition_time: str = field(repr=False)
    kind: str | None
    pose: Pose
    thickness: float | None
    place: tuple[float, int]
    temporal_position: float | None
    trigger_ms: float | None
    echo_ms: float | None
    beat_ms: float | None
    stated_count: int | None
    rescale: tuple[float, float]
    pixel_data: PixelData

    @property
    def may_be_of_a_cine(self) -> bool:
        return self.kind in kinds.MAY_BE_CINES and self.stated_count != 1


@dataclass(frozen=True, eq=False)
class DicomFile:
    """What could be read of a DICOM file.

    Attributes:
        series: Its series, unless the file breaks off before naming it.
        kind: What it is, if not part of a plain cine.
        frames: Its images. There are none in a broken file, or in a report.
        error: Why it cannot be used, if it is broken.
        header_bytes: How much of an intact image's file had to be read.
    """

    file: StudyFile
    series: Series | None = field(default=None, repr=False)
    kind: str | None = None
    frames: tuple[Frame, ...] = ()
    error: StudyError | None = None
    header_bytes: int = 0


def read_header(file: StudyFile, expected_bytes: int = 0) -> DicomFile | None:
    """A file's frames without their pixels, or None if it is not DICOM. Only a limit makes this raise."""
    attributes = Attributes()
    try:
        with decoding(file):
            if not (length := read_attributes(file, attributes, expected_bytes)):
                return None
        error = None
    except StudyError as raised:
        error = raised
    kind = kinds.other_object(attributes)
    # Elements are stored in the order of their tags, so what precedes the last one read is complete.
    if error and not kind and max(map(TAGS.__getitem__, attributes), default=0) <= TAGS["SeriesNumber"]:
        return DicomFile(file, error=_unless_over_a_limit(error))
    series = _series(attributes)
    file = _named(file, series, attributes)
    if kind:
        return DicomFile(file, series, kind)
    try:
        if error:
            raise damaged(file) if error.cause == DAMAGED else error
        frames = _frames(file, attributes, series)
        return DicomFile(file, series, frames[0].kind, frames, header_bytes=length)
    except StudyError as raised:
        return DicomFile(file, series, kinds.other_kind(attributes), error=_unless_over_a_limit(raised))


def _unless_over_a_limit(error: StudyError) -> StudyError:
    if error.cause == limits.OVER_A_LIMIT:
        raise error
    return error


def _named(file: StudyFile, series: Series, attributes: Attributes) -> StudyFile:
    """The file as messages call it, since its path may hold the patient's name."""
    number = attributes.number("InstanceNumber")
    if not file.alias.startswith("file") or not series.source:
        return file
    image = "" if number is None else f", image {number:.0f}"
    return replace(file, alias=f"{series.source}{image} ({file.alias})")


def _series(attributes: Attributes) -> Series:
    number = attributes.number("SeriesNumber")
    return Series(
        uid=attributes.text("SeriesInstanceUID"),
        number=None if number is None else int(number),
        patient=attributes.text("PatientID") or attributes.text("PatientName"),
        study=attributes.text("StudyInstanceUID"),
        frame_of_reference=attributes.text("FrameOfReferenceUID"),
        description=attributes.text("SeriesDescription") or attributes.text("ProtocolName"),
    )


def _frames(file: StudyFile, attributes: Attributes, series: Series) -> tuple[Frame, ...]:
    pixel_data = _pixel_data(file, attributes)
    if pixel_data.frames == 1 and attributes.numbers("ImagePositionPatient"):
        return (_frame(file, None, attributes, series, pixel_data),)
    for groups in attributes.get("SharedFunctionalGroupsSequence", ())[:1]:
        attributes = attributes.with_groups(groups)
    per_frame = attributes.get("PerFrameFunctionalGroupsSequence", ())
    each = [attributes.with_groups(groups) for groups in per_frame] or [attributes] * pixel_data.frames
    if len(each) != pixel_data.frames:
        raise damaged(file)
    is_numbered = bool(per_frame) or len(each) > 1
    return tuple(_frame(file, n if is_numbered else None, own, series, pixel_data) for n, own in enumerate(each, 1))


def _pixel_data(file: StudyFile, attributes: Attributes) -> PixelData:
    offset, length = attributes["PixelData"]
    rows, columns, bits = (int(attributes.number(key) or 0) for key in ("Rows", "Columns", "BitsAllocated"))
    count = int(attributes.number("NumberOfFrames") or 1)
    if min(rows, columns, count) < 1 or bits not in (8, 16, 32):
        raise damaged(file)
    limits.check_limit(str(file), count, limits.MAX_FILES, "frames in one file")
    limits.check_image_size(str(file), (columns, rows), count, bits // 8)
    photometric = attributes.text("PhotometricInterpretation") or "MONOCHROME2"
    needed = rows * columns * count * bits // 8
    has_spare = length > needed + 256 and photometric.startswith("MONO")
    if length != UNDEFINED_LENGTH and (length < needed or has_spare):  # Compressed data was read to its end mark.
        raise damaged(file)
    return PixelData(
        transfer_syntax=attributes.text("TransferSyntaxUID"),
        offset=offset,
        frames=count,
        rows=rows,
        columns=columns,
        bits_allocated=bits,
        bits_stored=int(attributes.number("BitsStored") or bits),
        is_signed=attributes.number("PixelRepresentation") == 1,
        photometric=photometric,
    )


def _frame(file: StudyFile, number: int | None, attributes: Attributes, series: Series, pixels: PixelData) -> Frame:
    rate, offset = attributes.number("HeartRate"), attributes.number("ConcatenationFrameOffsetNumber") or 0
    return Frame(
        file=file,
        frame_number=number,
        series=series,
        instance_uid=attributes.text("SOPInstanceUID"),
        acquisition_time=attributes.text("AcquisitionTime"),
        kind=kinds.other_kind(attributes) if pixels.photometric.startswith("MONO") else "a colour image",
        pose=Pose(
            attributes.numbers("ImagePositionPatient"),
            attributes.numbers("ImageOrientationPatient"),
            attributes.numbers("PixelSpacing"),
            (pixels.columns, pixels.rows),
        ),
        thickness=attributes.number("SliceThickness"),
        place=(attributes.number("InstanceNumber") or 0, number + int(offset) if number else 0),
        temporal_position=attributes.number("TemporalPositionIndex", "TemporalPositionIdentifier"),
        trigger_ms=attributes.number("NominalCardiacTriggerDelayTime", "TriggerTime"),
        echo_ms=attributes.number("EffectiveEchoTime", "EchoTime"),
        beat_ms=attributes.number("RRIntervalTimeNominal", "NominalInterval") or (60_000 / rate if rate else None),
        stated_count=int(attributes.number("CardiacNumberOfImages") or 0) or None,
        rescale=(attributes.number("RescaleSlope") or 1.0, attributes.number("RescaleIntercept") or 0.0),
        pixel_data=pixels,
    )
