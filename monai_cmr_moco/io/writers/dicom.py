"""Derived DICOM series: the source's files with corrected positions and new UIDs, and their pixel data untouched."""

from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Final

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.valuerep import format_number_as_ds

from monai_cmr_moco.core.geometry import LPS_TO_RAS, Floats
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.views import image_name
from monai_cmr_moco.io.dicom import DicomCine
from monai_cmr_moco.io.files import StudyFile, decoding
from monai_cmr_moco.io.writers.shifts import plane_shifts
from monai_cmr_moco.io.writers.stacks import slice_suffix

DERIVATION: Final = "cmr-moco: position corrected for breath-hold motion; pixel data unchanged"
SERIES_NUMBER_OFFSET: Final = 100_000

_DESCRIPTION_SUFFIX = " MOCO"
_LONG_STRING = 64
# A signature does not survive a change, and these describe how the source file came to be.
_STALE = ("DigitalSignaturesSequence", "MACParametersSequence", "InstanceCreatorUID")
# dciodvfy allows an enhanced file these details of its acquisition only if it is ORIGINAL. The source still has them.
# fmt: off
_ONLY_IF_ORIGINAL = (
    "BulkMotionCompensationTechnique", "BulkMotionSignalSource", "CardiacRRIntervalSpecified", "CoverageOfKSpace",
    "EchoPlanarPulseSequence", "EchoPulseSequence", "GeometryOfKSpaceTraversal", "IntervalsAcquired",
    "IntervalsRejected", "MRAcquisitionType", "MultiPlanarExcitation", "MultipleSpinEcho", "NumberOfKSpaceTrajectories",
    "OversamplingPhase", "PhaseContrast", "PulseSequenceName", "RectilinearPhaseEncodeReordering", "SaturationRecovery",
    "SegmentedKSpaceTraversal", "SpectrallySelectedSuppression", "SteadyStatePulseSequence", "TimeOfFlightContrast",
)
# fmt: on

FrameShifts = Mapping[int | None, Floats]
"""The shifts in RAS mm of a file's frames, by their number from 1. None stands for a classic file's only frame."""


def write_dicom(result: Result, folder: Path) -> None:
    """Write the DICOM files of the study's planes, as ``sa_00/0001.dcm`` and so on. Other planes have none."""
    study = result.study
    paths: dict[StudyFile, Path] = {}
    shifts: dict[StudyFile, dict[int | None, Floats]] = defaultdict(dict)
    for plane, moved in zip(study.planes, plane_shifts(result), strict=True):
        if isinstance(plane.cine, DicomCine):
            stem = image_name(plane.view) + slice_suffix(plane.index, len(study.of_view(plane.view)))
            for number, frame in enumerate(plane.cine.frames, start=1):
                paths.setdefault(frame.file, folder / stem / f"{number:04}.dcm")
                shifts[frame.file][frame.frame_number] = moved.shift
    writer = DerivedSeries()
    for file, path in paths.items():
        writer.write(file, shifts[file], path)


def is_corrected(file: StudyFile) -> bool:
    """Whether ``DerivedSeries`` wrote this DICOM file."""
    with decoding(file), file.open() as stream:
        dataset = pydicom.dcmread(stream, force=True, stop_before_pixels=True, specific_tags=["DerivationDescription"])
        return dataset.get("DerivationDescription") == DERIVATION


class DerivedSeries:
    """Writes corrected copies of DICOM files. Copies from one series share one new series."""

    def __init__(self) -> None:
        self._new_uids: dict[str, uid.UID] = defaultdict(_new_uid)

    def write(self, file: StudyFile, shifts: FrameShifts, path: Path) -> None:
        """Write ``file`` to ``path``. Frames without a shift stay where they are."""
        # pydicom's warnings about a source's invalid values quote them, and they may be identifiers.
        with pydicom.config.disable_value_validation():
            with decoding(file), file.open() as stream:
                dataset = pydicom.dcmread(stream, force=True)
                if _is_enhanced(dataset):
                    _derive_enhanced(dataset, {number or 1: shift for number, shift in shifts.items()})
                else:
                    _derive_classic(dataset, next(iter(shifts.values())))
                self._rename(dataset)
            path.parent.mkdir(parents=True, exist_ok=True)
            dataset.save_as(path, enforce_file_format=True)

    def _rename(self, dataset: Dataset) -> None:
        dataset.SOPInstanceUID = _new_uid()
        dataset.SeriesInstanceUID = self._new_uids[f"{dataset.get('SeriesInstanceUID')} {dataset.get('SeriesNumber')}"]
        for keyword in ("ConcatenationUID", "SOPInstanceUIDOfConcatenationSource"):
            if keyword in dataset:
                dataset[keyword].value = self._new_uids[dataset[keyword].value]
        dataset.SeriesNumber = (int(dataset.get("SeriesNumber") or 0) + SERIES_NUMBER_OFFSET) % 2**31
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


def _is_enhanced(dataset: Dataset) -> bool:
    # Some converters leave empty functional groups in classic files.
    sequences = (dataset.get(f"{kind}FunctionalGroupsSequence") for kind in ("Shared", "PerFrame"))
    return any("PlanePositionSequence" in groups[0] for groups in sequences if groups)


def _derive_classic(dataset: Dataset, shift: Floats) -> None:
    dataset.ImageType = ["DERIVED", "SECONDARY", *(_values(dataset, "ImageType")[2:] or ["OTHER"])]
    dataset.SourceImageSequence = [_source_image(dataset, None)]
    before = np.array(dataset.ImagePositionPatient, dtype=float)
    _move(dataset, shift)
    if dataset.get("SliceLocation") is not None:
        # Its origin and sign are the vendor's choice, so it is kept only where it is plainly the distance to the plane.
        normal = np.cross(*np.array(dataset.ImageOrientationPatient, dtype=float).reshape(2, 3))
        location, distance = float(dataset.SliceLocation), before @ normal
        if abs(abs(location) - abs(distance)) < 0.01 < abs(distance):
            moved = np.array(dataset.ImagePositionPatient, dtype=float) @ normal
            dataset.SliceLocation = _decimal_string(np.sign(location * distance) * moved)
        else:
            del dataset.SliceLocation


def _derive_enhanced(dataset: Dataset, shifts: Mapping[int, Floats]) -> None:
    if dataset.get("ImagePositionPatient") and 1 in shifts:  # Not standard here, but older viewers rely on it.
        _move(dataset, shifts[1])
    shared = (dataset.get("SharedFunctionalGroupsSequence") or [Dataset()])[0]
    shared_position = shared.pop("PlanePositionSequence", None)
    shared.pop("DerivationImageSequence", None)
    for number, groups in enumerate(dataset.PerFrameFunctionalGroupsSequence, start=1):
        if shared_position and "PlanePositionSequence" not in groups:
            groups.add(deepcopy(shared_position))
        if number in shifts:
            _move(groups.PlanePositionSequence[0], shifts[number])
        groups.DerivationImageSequence = [
            _item(
                DerivationCodeSequence=[_code("MOCO", "99CMRMOCO", "Breath-hold motion correction")],
                SourceImageSequence=[_source_image(dataset, number)],
            )
        ]
    dataset.ImageType = ["DERIVED", *_values(dataset, "ImageType")[1:]]
    for keyword in _ONLY_IF_ORIGINAL:
        dataset.pop(keyword, None)
    for groups in (shared, *dataset.PerFrameFunctionalGroupsSequence):
        for kind in groups.get("MRImageFrameTypeSequence") or []:
            kind.FrameType = ["DERIVED", *_values(kind, "FrameType")[1:]]
    series = _item(SeriesInstanceUID=dataset.get("SeriesInstanceUID"), ReferencedSOPSequence=[_reference(dataset)])
    study = _item(StudyInstanceUID=dataset.get("StudyInstanceUID"), ReferencedSeriesSequence=[series])
    dataset.SourceImageEvidenceSequence = [study]


def _move(holder: Dataset, shift: Floats) -> None:
    position = np.array(holder.ImagePositionPatient, dtype=float) + LPS_TO_RAS[:3, :3] @ shift
    holder.ImagePositionPatient = [_decimal_string(value) for value in position]


def _decimal_string(value: float) -> str:
    return format_number_as_ds(round(float(value), 6))


def _source_image(dataset: Dataset, frame_number: int | None) -> Dataset:
    item = _reference(dataset)
    item.PurposeOfReferenceCodeSequence = [_code("121322", "DCM", "Source image for image processing operation")]
    if frame_number:
        item.ReferencedFrameNumber = frame_number
    return item


def _reference(dataset: Dataset) -> Dataset:
    return _item(
        ReferencedSOPClassUID=dataset.get("SOPClassUID"), ReferencedSOPInstanceUID=dataset.get("SOPInstanceUID")
    )


def _code(value: str, scheme: str, meaning: str) -> Dataset:
    return _item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)


def _item(**attributes: object) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item


def _values(dataset: Dataset, keyword: str) -> list[str]:
    value = dataset.get(keyword) or []
    return [value] if isinstance(value, str) else list(value)


def _syntax_of(dataset: Dataset) -> uid.UID:
    """The transfer syntax of a data set that came without a file header."""
    is_implicit, _ = dataset.original_encoding
    return uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian


def _new_uid() -> uid.UID:
    return uid.generate_uid(prefix=None)
