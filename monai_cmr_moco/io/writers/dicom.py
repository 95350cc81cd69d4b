"""A result as DICOM: the corrected series, the user's segmentations of them, and ours."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Final

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid

from monai_cmr_moco import __version__
from monai_cmr_moco.core.labels import MYOCARDIUM
from monai_cmr_moco.core.plane import matching_frame
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.views import image_name
from monai_cmr_moco.io.dicom import DicomCine
from monai_cmr_moco.io.dicom.seg import SEGMENTS, frame_grids, frame_sources, functional_group, opened
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.writers.derived import DerivedSeries, derived_uid, frame_groups, item, move, rename, save
from monai_cmr_moco.io.writers.matching import OWN_FILES_TOLERANCE_MM, find_plane
from monai_cmr_moco.io.writers.shifts import PlaneShift, plane_shifts
from monai_cmr_moco.io.writers.stacks import slice_suffix
from monai_cmr_moco.io.writers.user_labels import seg_files

_FIRST_SEG_SERIES: Final = 90_001
_IDENTITY: Final = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)
_UIDS: Final = ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID")
_COPIED: Final = ("SpecificCharacterSet", "StudyInstanceUID", "FrameOfReferenceUID", "IssuerOfPatientID")
_GEOMETRY_GROUPS: Final = ("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence")
_GEOMETRY: Final = (
    "Rows",
    "Columns",
    "ImagePositionPatient",
    "ImageOrientationPatient",
    "PixelSpacing",
    "SliceThickness",
)


def write_dicom(result: Result, folder: Path) -> None:
    """Write the DICOM files of the study's planes as ``sa_00/0001.dcm`` and so on, and the user's SEG files."""
    planes, series = plane_shifts(result), DerivedSeries()
    paths: dict[StudyFile, dict[PlaneShift, Path]] = defaultdict(dict)
    shown: dict[StudyFile, dict[int | None, PlaneShift]] = defaultdict(dict)
    for plane, cine in _dicom_cines(planes):
        for number, frame in enumerate(cine.frames, start=1):
            paths[frame.file].setdefault(plane, _path(result, plane, folder, number))
            shown[frame.file][frame.frame_number] = plane
    for file in paths:
        for plane, copy in series.derive(file, shown[file]).items():
            save(copy, paths[file][plane])
    for number, file in enumerate(seg_files(result.study), start=1):
        with opened(file, pixels=False) as seg:
            found = [find_plane(*grid, planes, OWN_FILES_TOLERANCE_MM) for grid in frame_grids(seg)]
        if moving := {frame: plane for frame, plane in enumerate(found) if plane}:
            save(moved_seg(file, moving, series), folder / "labels" / f"{number:04}.dcm")


def moved_seg(file: StudyFile, planes: Mapping[int, PlaneShift], series: DerivedSeries) -> Dataset:
    """A SEG with its frames moved with their ``planes``, by frame from 0, and referring to the corrected images."""
    with opened(file) as seg:
        series_of = {
            instance.ReferencedSOPInstanceUID: referenced.SeriesInstanceUID
            for referenced in seg.get("ReferencedSeriesSequence", [])
            for instance in referenced.get("ReferencedInstanceSequence", [])
        }
        instances: dict[str, dict[str, str]] = defaultdict(dict)
        for frame, groups in enumerate(frame_groups(seg, "PlanePositionSequence", "DerivationImageSequence")):
            if plane := planes.get(frame):
                move(groups.PlanePositionSequence[0], plane.shift)
                functional_group(seg, frame, "PixelMeasuresSequence").pop("SpacingBetweenSlices", None)
            for source in frame_sources(seg, frame):
                own_series = series_of.get(source.ReferencedSOPInstanceUID)
                if plane and _refer_to_copy(source, plane, series) and own_series:
                    own_series = derived_uid(own_series, plane)
                if own_series:
                    instances[own_series][source.ReferencedSOPInstanceUID] = source.ReferencedSOPClassUID
        if instances:
            seg.pop("SourceImageSequence", None)
            seg.ReferencedSeriesSequence = [_referenced_series(*entry) for entry in instances.items()]
        if seg.get("DimensionOrganizationType") == "3D":  # which promises even steps
            del seg.DimensionOrganizationType
        rename(seg, seg.get("SeriesInstanceUID"), list(dict.fromkeys(planes.values())))
        return seg


def write_seg(result: Result, folder: Path, all_frames: bool = False) -> None:
    """Write our labels as DICOM SEG: a file for each labelled image that ``write_dicom`` writes, under its name.

    Args:
        result: The corrected study.
        folder: Where the files go.
        all_frames: Write ``result.cines`` rather than end-diastole.
    """
    planes = plane_shifts(result)
    sections = result.cines if all_frames and result.cines else result.diastolic_sections
    for plane, cine in _dicom_cines(planes):
        labels = sections[planes.index(plane)].labels.numpy(force=True)
        first = matching_frame(result.end_diastole, result.study.frame_count, plane.frame_count)
        phases = cine.phases if len(labels) == plane.frame_count else [cine.phases[first]]
        series, copies, series_uid = DerivedSeries(), {}, uid.generate_uid(prefix=None)
        for phase, image in dict(zip(phases, labels, strict=True)).items():
            frame = cine.frames[phase]
            if image.any():
                if frame.file not in copies:
                    own = {other.frame_number: plane for other in cine.frames if other.file == frame.file}
                    copies = {frame.file: series.derive(frame.file, own)[plane]}
                number = series.frame_numbers.get((frame.instance_uid, frame.frame_number or 1))
                with pydicom.config.disable_value_validation():
                    seg = _segmentation(copies[frame.file], number, image.T, is_users=plane.labels is not None)
                seg.SeriesInstanceUID, seg.SeriesNumber = series_uid, _FIRST_SEG_SERIES + planes.index(plane)
                seg.SeriesDescription, seg.InstanceNumber = f"{plane.name} labels MOCO", phase + 1
                save(seg, _path(result, plane, folder, phase + 1))


def _segmentation(image: Dataset, frame_number: int | None, labels: NDArray, is_users: bool) -> Dataset:
    """The ``labels`` (rows, columns) of a classic ``image``, or of an enhanced one's frame."""
    import highdicom  # slow to import, and seldom needed
    from highdicom.sr import CodedConcept

    def describe(value: int) -> highdicom.seg.SegmentDescription:
        name, code, meaning = SEGMENTS[value]
        category, kind = CodedConcept("91723000", "SCT", "Anatomical Structure"), CodedConcept(code, "SCT", meaning)
        family = CodedConcept("123110", "DCM", "Artificial Intelligence")
        algorithm = highdicom.AlgorithmIdentificationSequence("cmr-moco", family, __version__)
        return highdicom.seg.SegmentDescription(
            value, name, category, kind, "SEMIAUTOMATIC" if is_users else "AUTOMATIC", algorithm
        )

    # highdicom is shown a plain image: it refuses several frames in one place, and its warnings quote identifiers.
    source = item(**dict.fromkeys(_IDENTITY), **dict.fromkeys(_UIDS, uid.MRImageStorage), Modality="MR")
    groups = [functional_group(image, frame_number - 1, name) for name in _GEOMETRY_GROUPS] if frame_number else []
    for keyword in _GEOMETRY:
        setattr(source, keyword, next(filter(None, (holder.get(keyword) for holder in (*groups, image))), 1))
    descriptions = [describe(value) for value in SEGMENTS if value <= max(labels.max(), MYOCARDIUM)]
    identity = (uid.generate_uid(prefix=None), 1, uid.generate_uid(prefix=None), 1)
    equipment = ("monai_cmr_moco", "cmr-moco", __version__, "none")
    pixels = np.ascontiguousarray(labels[None])
    seg = highdicom.seg.Segmentation([source], pixels, "BINARY", descriptions, *identity, *equipment)
    seg.FrameOfReferenceUID = derived_uid(image.get("StudyInstanceUID"))
    seg.update(item(**{keyword: image.get(keyword) for keyword in (*_IDENTITY, *_COPIED) if image.get(keyword)}))
    seg.ReferencedSeriesSequence[0].SeriesInstanceUID = image.SeriesInstanceUID
    frames = [reference for frame in range(seg.NumberOfFrames) for reference in frame_sources(seg, frame)]
    for reference in (*frames, *seg.SourceImageSequence, *seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence):
        reference.ReferencedSOPClassUID, reference.ReferencedSOPInstanceUID = image.SOPClassUID, image.SOPInstanceUID
    for reference in frames if frame_number else ():
        reference.ReferencedFrameNumber = frame_number
    seg.DerivationDescription = "cmr-moco: labels of a corrected image"
    return seg


def _refer_to_copy(source: Dataset, plane: PlaneShift, series: DerivedSeries) -> bool:
    """Point a reference at the image's corrected copy, unless it is a frame whose place in the copy is not known."""
    if numbers := np.ravel(source.get("ReferencedFrameNumber") or []).tolist():
        numbers = [series.frame_numbers.get((source.ReferencedSOPInstanceUID, int(number))) for number in numbers]
        if None in numbers:
            return False
        source.ReferencedFrameNumber = numbers
    source.ReferencedSOPInstanceUID = derived_uid(source.ReferencedSOPInstanceUID, plane)
    return True


def _referenced_series(series_uid: str, classes: Mapping[str, str]) -> Dataset:
    instances = [item(ReferencedSOPClassUID=kind, ReferencedSOPInstanceUID=own) for own, kind in classes.items()]
    return item(SeriesInstanceUID=series_uid, ReferencedInstanceSequence=instances)


def _dicom_cines(planes: Sequence[PlaneShift]) -> Iterator[tuple[PlaneShift, DicomCine]]:
    return ((plane, plane.cine) for plane in planes if isinstance(plane.cine, DicomCine))


def _path(result: Result, plane: PlaneShift, folder: Path, number: int) -> Path:
    suffix = slice_suffix(plane.index, len(result.study.of_view(plane.view)))
    return folder / f"{image_name(plane.view)}{suffix}" / f"{number:04}.dcm"
