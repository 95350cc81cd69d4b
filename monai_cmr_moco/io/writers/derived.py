"""Derived DICOM series: the source's images with corrected positions and new UIDs, and their pixels untouched.

Each plane becomes a series of its own. Corrected slices lie on no even grid, and ITK and dcm2niix would force the
slices of one series onto one.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Final
from uuid import NAMESPACE_OID, uuid4, uuid5

import numpy as np
import pydicom
from pydicom import Dataset, encaps, uid
from pydicom.datadict import keyword_for_tag
from pydicom.valuerep import format_number_as_ds

from monai_cmr_moco.core.geometry import LPS_TO_RAS, Floats
from monai_cmr_moco.io.dicom.seg import opened
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.writers.shifts import PlaneShift

DERIVATION: Final = "cmr-moco: position corrected for breath-hold motion; pixel data unchanged"
SERIES_NUMBER_OFFSET: Final = 100_000

_DESCRIPTION_SUFFIX = " MOCO"
_LONG_STRING = 64
# fmt: off
# A signature does not survive a change, and the others describe how the source file came to be.
_STALE = (
    "DigitalSignaturesSequence", "MACParametersSequence", "InstanceCreatorUID", "ConcatenationUID",
    "SOPInstanceUIDOfConcatenationSource", "InConcatenationNumber", "InConcatenationTotalNumber",
    "ConcatenationFrameOffsetNumber",
)
# dciodvfy allows an enhanced file these details of its acquisition only if it is ORIGINAL. The source still has them.
_ONLY_IF_ORIGINAL = (
    "BulkMotionCompensationTechnique", "BulkMotionSignalSource", "CardiacRRIntervalSpecified", "CoverageOfKSpace",
    "EchoPlanarPulseSequence", "EchoPulseSequence", "GeometryOfKSpaceTraversal", "IntervalsAcquired",
    "IntervalsRejected", "MRAcquisitionType", "MultiPlanarExcitation", "MultipleSpinEcho", "NumberOfKSpaceTrajectories",
    "OversamplingPhase", "PhaseContrast", "PulseSequenceName", "RectilinearPhaseEncodeReordering", "SaturationRecovery",
    "SegmentedKSpaceTraversal", "SpectrallySelectedSuppression", "SteadyStatePulseSequence", "TimeOfFlightContrast",
)
# fmt: on
_SPATIAL_DIMENSIONS = ("StackID", "InStackPositionNumber", "ImagePositionPatient", "ImageOrientationPatient")


def save(dataset: Dataset, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with pydicom.config.disable_value_validation():
        dataset.save_as(path, enforce_file_format=True)


def is_corrected(file: StudyFile) -> bool:
    """Whether this DICOM file is a corrected copy, or our labels of one."""
    with opened(file, pixels=False) as dataset:
        return str(dataset.get("DerivationDescription")).startswith("cmr-moco")


def derived_uid(source: str | None, *planes: PlaneShift) -> uid.UID:
    """The UID of a corrected copy. It follows from the shifts, so that files of separate runs can refer to it."""
    shifts = [(plane.name, [round(value, 6) + 0.0 for value in plane.shift.tolist()]) for plane in planes]
    return uid.UID(f"2.25.{(uuid5(NAMESPACE_OID, f'{source} {shifts}') if source else uuid4()).int}")


class DerivedSeries:
    """Makes corrected copies of DICOM images. Those of one source series and plane share one new series.

    Attributes:
        frame_numbers: The new number of each frame of a multi-frame file, by its instance UID and its old number.
    """

    def __init__(self) -> None:
        self.frame_numbers: dict[tuple[str, int], int] = {}
        self._planes: dict[str, list[PlaneShift]] = defaultdict(list)

    def derive(self, file: StudyFile, planes: Mapping[int | None, PlaneShift]) -> dict[PlaneShift, Dataset]:
        """A copy for each of the ``planes``, which are by frame number from 1, or by None in a classic file."""
        with opened(file) as source:
            numbers = defaultdict(list)
            for number, plane in planes.items():
                numbers[plane].append(number or 1)
            if not _is_enhanced(source):
                _derive_classic(source, plane.shift)
                return {plane: self._renamed(source, plane)}
            copies = dict(zip(numbers, _split(source, [sorted(own) for own in numbers.values()]), strict=True))
            for plane, copy in copies.items():
                own = sorted(numbers[plane])
                self.frame_numbers |= {(copy.get("SOPInstanceUID"), old): new for new, old in enumerate(own, start=1)}
                _derive_enhanced(copy, own, plane.shift)
            return {plane: self._renamed(copy, plane) for plane, copy in copies.items()}

    def _renamed(self, dataset: Dataset, plane: PlaneShift) -> Dataset:
        series = dataset.get("SeriesInstanceUID") or f"{dataset.get('StudyInstanceUID')} {dataset.get('SeriesNumber')}"
        siblings = self._planes[f"{series} {dataset.get('SeriesNumber')}"]
        siblings += [] if plane in siblings else [plane]
        rename(dataset, series, [plane], siblings.index(plane) + 1)
        return dataset


def rename(dataset: Dataset, series: str | None, planes: Sequence[PlaneShift], rank: int = 1) -> None:
    """Make ``dataset`` the corrected copy of itself, in the ``rank``-th new series that comes of its source's."""
    dataset.SOPInstanceUID = derived_uid(dataset.get("SOPInstanceUID"), *planes)
    dataset.SeriesInstanceUID = derived_uid(series, *planes)
    dataset.SeriesNumber = (int(dataset.get("SeriesNumber") or 0) + rank * SERIES_NUMBER_OFFSET) % 2**31
    description = str(dataset.get("SeriesDescription") or "")[: _LONG_STRING - len(_DESCRIPTION_SUFFIX)]
    dataset.SeriesDescription = (description + _DESCRIPTION_SUFFIX).strip()
    dataset.DerivationDescription = DERIVATION
    for keyword in _STALE:
        dataset.pop(keyword, None)
    dataset.SOPClassUID = dataset.get("SOPClassUID") or uid.MRImageStorage
    # Saving fills in the rest from the data set. The preamble is free text, or offsets that no longer hold.
    syntax = dataset.file_meta.get("TransferSyntaxUID") or _syntax_of(dataset)
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.preamble = None


def frame_groups(dataset: Dataset, *keywords: str) -> list[Dataset]:
    """Each frame's functional groups, into which the shared ones with these ``keywords`` are moved."""
    for shared in dataset.get("SharedFunctionalGroupsSequence") or []:
        for keyword in filter(shared.__contains__, keywords):
            for groups in dataset.PerFrameFunctionalGroupsSequence:
                groups.setdefault(keyword, deepcopy(shared[keyword]))
            del shared[keyword]
    return list(dataset.PerFrameFunctionalGroupsSequence)


def move(holder: Dataset, shift: Floats) -> None:
    """Add ``shift``, in RAS mm, to the position in ``holder``."""
    position = np.array(holder.ImagePositionPatient, dtype=float) + LPS_TO_RAS[:3, :3] @ shift
    holder.ImagePositionPatient = [_decimal_string(value) for value in position]


def item(**attributes: object) -> Dataset:
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def _is_enhanced(dataset: Dataset) -> bool:
    # Some converters leave empty functional groups in classic files.
    sequences = (dataset.get(f"{kind}FunctionalGroupsSequence") for kind in ("Shared", "PerFrame"))
    return any("PlanePositionSequence" in groups[0] for groups in sequences if groups)


def _split(source: Dataset, parts: Sequence[Sequence[int]]) -> Iterator[Dataset]:
    """An enhanced file for each of the ``parts``, with only the frames of these numbers."""
    groups, count = frame_groups(source, "PlanePositionSequence"), int(source.get("NumberOfFrames") or 1)
    if [*map(len, parts)] == [count]:
        yield source
        return
    pixels, is_compressed = source.PixelData, source["PixelData"].is_undefined_length
    size = source.Rows * source.Columns * source.BitsAllocated // 8
    frames = [pixels[start : start + size] for start in range(0, count * size, size)]
    frames = list(encaps.generate_frames(pixels, number_of_frames=count)) if is_compressed else frames
    source.PixelData, source.PerFrameFunctionalGroupsSequence = b"", []
    for keyword in ("ExtendedOffsetTable", "ExtendedOffsetTableLengths", "ImagePositionPatient"):
        source.pop(keyword, None)
    pointers = [
        keyword_for_tag(index.get("DimensionIndexPointer", 0)) for index in source.get("DimensionIndexSequence", [])
    ]
    for numbers in parts:
        part, own = deepcopy(source), [frames[number - 1] for number in numbers]
        part.PixelData = encaps.encapsulate(own) if is_compressed else b"".join(own)
        part.NumberOfFrames, part.PerFrameFunctionalGroupsSequence = len(own), [groups[n - 1] for n in numbers]
        for content in (each for n in numbers for each in groups[n - 1].get("FrameContentSequence", [])):
            if "InStackPositionNumber" in content:
                content.InStackPositionNumber = 1
            if content.get("DimensionIndexValues") is not None:
                indices = zip(pointers, np.ravel(content.DimensionIndexValues).tolist(), strict=False)
                content.DimensionIndexValues = [1 if pointer in _SPATIAL_DIMENSIONS else n for pointer, n in indices]
        yield part


def _derive_classic(dataset: Dataset, shift: Floats) -> None:
    dataset.ImageType = ["DERIVED", "SECONDARY", *(_values(dataset, "ImageType")[2:] or ["OTHER"])]
    dataset.SourceImageSequence = [_source_image(dataset, None)]
    before = np.array(dataset.ImagePositionPatient, dtype=float)
    move(dataset, shift)
    if dataset.get("SliceLocation") is not None:
        # Its origin and sign are the vendor's choice, so it is kept only where it is plainly the distance to the plane.
        normal = np.cross(*np.array(dataset.ImageOrientationPatient, dtype=float).reshape(2, 3))
        location, distance = float(dataset.SliceLocation), before @ normal
        if abs(abs(location) - abs(distance)) < 0.01 < abs(distance):
            moved = np.array(dataset.ImagePositionPatient, dtype=float) @ normal
            dataset.SliceLocation = _decimal_string(np.sign(location * distance) * moved)
        else:
            del dataset.SliceLocation


def _derive_enhanced(dataset: Dataset, source_numbers: Sequence[int], shift: Floats) -> None:
    if dataset.get("ImagePositionPatient"):  # Not standard here, but older viewers rely on it.
        move(dataset, shift)
    for number, groups in zip(source_numbers, frame_groups(dataset, "DerivationImageSequence"), strict=True):
        move(groups.PlanePositionSequence[0], shift)
        groups.DerivationImageSequence = [
            item(
                DerivationCodeSequence=[_code("MOCO", "99CMRMOCO", "Breath-hold motion correction")],
                SourceImageSequence=[_source_image(dataset, number)],
            )
        ]
    dataset.ImageType = ["DERIVED", *_values(dataset, "ImageType")[1:]]
    for keyword in _ONLY_IF_ORIGINAL:
        dataset.pop(keyword, None)
    for groups in (*dataset.get("SharedFunctionalGroupsSequence", []), *dataset.PerFrameFunctionalGroupsSequence):
        for kind in groups.get("MRImageFrameTypeSequence") or []:
            kind.FrameType = ["DERIVED", *_values(kind, "FrameType")[1:]]
    series = item(SeriesInstanceUID=dataset.get("SeriesInstanceUID"), ReferencedSOPSequence=[_reference(dataset)])
    study = item(StudyInstanceUID=dataset.get("StudyInstanceUID"), ReferencedSeriesSequence=[series])
    dataset.SourceImageEvidenceSequence = [study]


def _decimal_string(value: float) -> str:
    return format_number_as_ds(round(float(value), 6))


def _source_image(dataset: Dataset, frame_number: int | None) -> Dataset:
    source = _reference(dataset)
    source.PurposeOfReferenceCodeSequence = [_code("121322", "DCM", "Source image for image processing operation")]
    if frame_number:
        source.ReferencedFrameNumber = frame_number
    return source


def _reference(dataset: Dataset) -> Dataset:
    return item(
        ReferencedSOPClassUID=dataset.get("SOPClassUID"), ReferencedSOPInstanceUID=dataset.get("SOPInstanceUID")
    )


def _code(value: str, scheme: str, meaning: str) -> Dataset:
    return item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)


def _values(dataset: Dataset, keyword: str) -> list[str]:
    value = dataset.get(keyword) or []
    return [value] if isinstance(value, str) else list(value)


def _syntax_of(dataset: Dataset) -> uid.UID:
    """The transfer syntax of a data set that came without a file header."""
    is_implicit, _ = dataset.original_encoding
    return uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
