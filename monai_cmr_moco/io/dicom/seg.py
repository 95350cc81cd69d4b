"""DICOM segmentations (SEG): where their frames lie, which images they label, and with what."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import permutations
from typing import Final

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import iter_pixels

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE
from monai_cmr_moco.core.placement import sample_nearest
from monai_cmr_moco.core.plane import ArrayCine, Cine, Plane
from monai_cmr_moco.io import limits
from monai_cmr_moco.io.descriptions import mentions_right_ventricle
from monai_cmr_moco.io.dicom.cine import DicomCine
from monai_cmr_moco.io.files import StudyFile, decoding
from monai_cmr_moco.io.volumes.labels import NO_VENTRICLE, myocardium_contact

SEGMENTS: Final = {
    BLOOD_POOL: ("LV blood pool", "87878005", "Left ventricle"),
    MYOCARDIUM: ("LV myocardium", "49848007", "Left ventricle myocardium"),
    RIGHT_VENTRICLE: ("RV blood pool", "53085002", "Right ventricle"),
}
"""The name of each of our segments, and its SNOMED CT code and meaning."""

_MYOCARDIUM_WORDS: Final = re.compile(r"myo|wall|epi")
_LEFT_WORDS: Final = re.compile(r"\blv|left.?ventric|pool|cavity|endo")
_MOST_UNNAMED: Final = 8  # segments among which the anatomy is searched for the ventricle

_Masks = dict[tuple[int, int], dict[int, NDArray]]
"""The mask (X, Y) of each segment, by its plane's position and its frame."""


@contextmanager
def opened(file: StudyFile, pixels: bool = True) -> Iterator[Dataset]:
    """A file's whole data set. Whatever goes wrong within the block is put down to the file."""
    # pydicom's warnings about a source's invalid values quote them, and they may be identifiers.
    with pydicom.config.disable_value_validation(), decoding(file), file.open() as stream:
        yield pydicom.dcmread(stream, force=True, stop_before_pixels=not pixels)


def functional_group(dataset: Dataset, frame: int, keyword: str) -> Dataset:
    """What holds for a frame, counted from 0: its own item of that sequence, the shared one, or an empty one."""
    holders = (dataset.PerFrameFunctionalGroupsSequence[frame], *dataset.get("SharedFunctionalGroupsSequence", []))
    return next((holder[keyword][0] for holder in holders if holder.get(keyword)), Dataset())


def frame_sources(seg: Dataset, frame: int) -> list[Dataset]:
    """The references to the images that a frame labels."""
    return list(functional_group(seg, frame, "DerivationImageSequence").get("SourceImageSequence", []))


def frame_grids(seg: Dataset) -> Iterator[tuple[Floats, tuple[int, int]]]:
    """The affine and the shape (X, Y) of each frame."""
    for frame in range(len(seg.PerFrameFunctionalGroupsSequence)):
        affine = geometry.pose_affine(
            functional_group(seg, frame, "PlanePositionSequence").ImagePositionPatient,
            functional_group(seg, frame, "PlaneOrientationSequence").ImageOrientationPatient,
            functional_group(seg, frame, "PixelMeasuresSequence").PixelSpacing,
        )
        if affine is None:
            raise ValueError("a frame has no place")
        yield affine, (seg.Columns, seg.Rows)


def seg_labels(
    files: Sequence[StudyFile], planes: Sequence[Plane], label_values: Sequence[int] | None = None
) -> list[Cine | None]:
    """Each plane's labels in the ``files``, in our values, and blank in the frames that they do not cover.

    A plane has none if no file labels it or a slice parallel to it. A frame belongs to the image that it refers to
    or, if it has no reference that could be followed, to the first frame of the plane that it lies in.

    Args:
        files: SEG files.
        planes: The study's planes.
        label_values: The numbers of the blood pool's, the myocardium's and perhaps the right ventricle's segments.
            By default their codes and names tell, or else the anatomy.
    """
    labels: dict[int, NDArray] = {}
    for file in files:
        with opened(file) as seg:
            masks = _masks(file, seg, planes)
            values = _segment_values(seg, masks, label_values)
        for (position, frame), segments in masks.items() if values else ():
            plane = planes[position]
            image = labels.setdefault(position, np.zeros((plane.frame_count, *plane.shape), np.uint8))[frame]
            for ours in (RIGHT_VENTRICLE, MYOCARDIUM, BLOOD_POOL):  # an epicardial segment includes the pool
                for number in (number for number in segments if values.get(number) == ours):
                    image[segments[number] & (image != BLOOD_POOL)] = ours
    if files and not labels:
        raise StudyError(
            f"{files[0]} shows no left ventricle on the study's images; give its segments' numbers with "
            "--label-values POOL,MYOCARDIUM, or drop --use-labels.",
            NO_VENTRICLE,
        )
    # A SEG has no frames for the slices beyond the ventricle.
    covered = [any(geometry.are_parallel(plane.affine, planes[n].affine) for n in labels) for plane in planes]
    return [
        ArrayCine(labels.get(n, np.zeros((plane.frame_count, *plane.shape), np.uint8))) if covered[n] else None
        for n, plane in enumerate(planes)
    ]


def _masks(file: StudyFile, seg: Dataset, planes: Sequence[Plane]) -> _Masks:
    limits.check_image_size(f"{file}", (seg.Columns, seg.Rows), int(seg.NumberOfFrames), 1)
    images = {
        (frame.instance_uid, frame.frame_number or 1): (position, plane.cine.phases.index(phase))
        for position, plane in enumerate(planes)
        if isinstance(plane.cine, DicomCine)
        for phase, frame in enumerate(plane.cine.frames)
        if phase in plane.cine.phases
    }
    masks: _Masks = defaultdict(dict)
    for frame, ((affine, _), pixels) in enumerate(zip(frame_grids(seg), iter_pixels(seg), strict=True)):
        sources = [
            (source.ReferencedSOPInstanceUID, int(number))
            for source in frame_sources(seg, frame)
            for number in np.ravel(source.get("ReferencedFrameNumber") or 1)
        ]
        places = [images[source] for source in sources if source in images]
        places = places if images and sources else [(n, plane.first_frame) for n, plane in enumerate(planes)]
        if place := min((p for p in places if geometry.are_same_plane(planes[p[0]].affine, affine)), default=None):
            on_plane = sample_nearest(pixels.T, affine, planes[place[0]].affine, planes[place[0]].shape)
            for number, mask in _segments(seg, frame, on_plane).items():
                if masks[place].setdefault(number, mask) is not mask:
                    message = f"{file} labels a slice twice without saying which frames; export it with its images."
                    raise StudyError(message, "ambiguous files")
    return masks


def _segments(seg: Dataset, frame: int, pixels: NDArray) -> dict[int, NDArray]:
    if seg.SegmentationType == "LABELMAP":
        return {int(number): pixels == number for number in np.unique(pixels) if number}
    number = functional_group(seg, frame, "SegmentIdentificationSequence").ReferencedSegmentNumber
    return {int(number): pixels > seg.get("MaximumFractionalValue", 1) / 2}


def _segment_values(seg: Dataset, masks: _Masks, given: Sequence[int] | None) -> dict[int, int]:
    """Our value for each segment that has one. Empty if the file shows no left ventricle."""
    named = {int(segment.SegmentNumber): _named_value(segment) for segment in seg.SegmentSequence}
    values = {number: ours for number, ours in named.items() if ours}
    if given is None and {BLOOD_POOL, MYOCARDIUM} <= {*values.values()}:
        return values
    others = [number for number in named if values.get(number) != RIGHT_VENTRICLE]
    if chosen := given or _pool_inside_wall(masks, others[:_MOST_UNNAMED]):
        right = {number: RIGHT_VENTRICLE for number in named if number not in others}
        return right | dict(zip(chosen, SEGMENTS, strict=False))
    return values  # a file may hold one segment only


def _named_value(segment: Dataset) -> int | None:
    kinds = segment.get("SegmentedPropertyTypeCodeSequence", [])
    for text in (str(segment.get("SegmentLabel")).lower(), *(str(kind.get("CodeMeaning")).lower() for kind in kinds)):
        if re.search(r"atri|scar|papill|infarct", text):
            return None
        if mentions_right_ventricle(text):
            return None if _MYOCARDIUM_WORDS.search(text) else RIGHT_VENTRICLE
        if _MYOCARDIUM_WORDS.search(text) or _LEFT_WORDS.search(text):
            return MYOCARDIUM if _MYOCARDIUM_WORDS.search(text) else BLOOD_POOL
    return None


def _pool_inside_wall(masks: _Masks, numbers: Sequence[int]) -> tuple[int, ...] | None:
    """The one pair of segments of which the second lines the first."""

    def contact(pool: int, wall: int) -> int:
        shown = (segments for segments in masks.values() if pool in segments and wall in segments)
        images = (np.where(each[pool], BLOOD_POOL, each[wall] * MYOCARDIUM)[None, ..., None] for each in shown)
        return sum(myocardium_contact(image, BLOOD_POOL, MYOCARDIUM) for image in images)

    ranked = sorted(((contact(*pair), pair) for pair in permutations(numbers, 2)), reverse=True)
    return ranked[0][1] if ranked and ranked[0][0] > 2 * ranked[1][0] else None
