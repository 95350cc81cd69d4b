"""The few DICOM attributes that we use, read as raw bytes. Each distinct value is converted once."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from typing import BinaryIO, Final, cast

from isal import isal_zlib
from pydicom import uid
from pydicom.datadict import DicomDictionary, keyword_dict
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.dataset import Dataset
from pydicom.filereader import data_element_generator
from pydicom.values import convert_numbers, convert_SQ

from monai_cmr_moco.io import limits
from monai_cmr_moco.io.files import StudyFile

Element = RawDataElement | DataElement

PIXEL_DATA: Final = keyword_dict["PixelData"]
UNDEFINED_LENGTH: Final = 0xFFFFFFFF
_PREAMBLE_BYTES: Final = 128
_BINARY_FORMATS: Final = {"US": "H", "UL": "L", "FD": "d"}

# fmt: off
_KEYWORDS: Final = (
    "SOPClassUID", "SOPInstanceUID", "PatientID", "PatientName", "StudyInstanceUID", "FrameOfReferenceUID",
    "SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "ProtocolName", "InstanceNumber", "AcquisitionTime",
    "ImageType", "FrameType", "ComplexImageComponent", "AcquisitionContrast", "InversionTime", "DerivationDescription",
    "ScanningSequence", "SequenceName", "PulseSequenceName", "InversionRecovery", "PhaseContrast", "Tagging",
    "EchoTime", "EffectiveEchoTime", "TriggerTime", "NominalCardiacTriggerDelayTime", "TemporalPositionIdentifier",
    "TemporalPositionIndex", "CardiacNumberOfImages", "NominalInterval", "RRIntervalTimeNominal", "HeartRate",
    "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness",
    "Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "PhotometricInterpretation", "BitsAllocated", "BitsStored",
    "PixelRepresentation", "RescaleSlope", "RescaleIntercept",
    "ConcatenationFrameOffsetNumber", "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence", "PixelData",
)
# Standard groups only: a private one may hold a position that is not the frame's.
_FUNCTIONAL_GROUPS: Final = (
    "PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence", "PixelValueTransformationSequence",
    "FrameContentSequence", "CardiacSynchronizationSequence", "MRImageFrameTypeSequence", "MRModifierSequence",
    "MRImagingModifierSequence", "MREchoSequence",
    "UnassignedSharedConvertedAttributesSequence", "UnassignedPerFrameConvertedAttributesSequence",
)
# fmt: on
_TAGS: Final = [keyword_dict[keyword] for keyword in _KEYWORDS]
_TAG_SET: Final = frozenset(_TAGS)
_GROUP_TAGS: Final = [keyword_dict[keyword] for keyword in _FUNCTIONAL_GROUPS]


class Attributes(dict[int, Element]):
    """Elements by tag, with their values by keyword. An absent, empty or malformed value reads as empty."""

    def text(self, keyword: str) -> str:
        element = self.get(keyword_dict[keyword])
        value = element.value if element else None
        return value.decode("latin-1").strip(" \0") if isinstance(value, bytes) else ""

    def numbers(self, keyword: str) -> tuple[float, ...]:
        element = self.get(tag := keyword_dict[keyword])
        if not isinstance(element, RawDataElement) or not element.value:
            return ()
        return _numbers(element.value, DicomDictionary[tag][0], element.is_little_endian)

    def number(self, *keywords: str) -> float | None:
        """The value of the first of ``keywords`` that has one."""
        for keyword in keywords:
            if values := self.numbers(keyword):
                return values[0]
        return None

    def with_groups(self, groups: Dataset) -> "Attributes":
        """These attributes, overridden by one item of an enhanced file's shared or per-frame functional groups."""
        merged = Attributes(self)
        for tag in _GROUP_TAGS:
            for group in _items(groups.get_item(tag))[:1]:
                merged.update((int(key), element) for key, element in group.items() if int(key) in _TAG_SET)
        return merged


def _items(element: Element | None) -> list[Dataset]:
    if element is None or not element.value:
        return []
    if isinstance(element, RawDataElement):
        is_implicit = element.is_implicit_VR or element.VR == "UN"
        return list(convert_SQ(element.value, is_implicit, element.is_little_endian))
    return list(cast(list[Dataset], element.value))


@lru_cache(maxsize=4096)
def _numbers(value: bytes, representation: str, is_little_endian: bool) -> tuple[float, ...]:
    try:
        if representation in _BINARY_FORMATS:
            converted = convert_numbers(value[:8], is_little_endian, _BINARY_FORMATS[representation])
            numbers = tuple(converted) if isinstance(converted, list) else (converted,)
        else:
            numbers = tuple(float(part) for part in value.strip(b" \0").split(b"\\"))
    except ValueError:
        return ()
    return numbers if all(map(math.isfinite, numbers)) else ()


@dataclass(frozen=True)
class DataSet:
    """An open DICOM file, positioned after its file meta information."""

    stream: BinaryIO
    transfer_syntax: str
    meta: Attributes

    def elements(self) -> Iterator[Element]:
        """The top-level elements that we use. Pixel data and other long values are skipped over, not read."""
        first = self.stream.read(6)
        self.stream.seek(-len(first), 1)
        is_explicit = first[4:].isalpha() and first[4:].isupper()  # Some files are not encoded as they declare.
        is_little_endian = self.transfer_syntax != uid.ExplicitVRBigEndian
        return data_element_generator(
            self.stream,
            not is_explicit,
            is_little_endian,
            defer_size=1024,
            specific_tags=_TAGS,  # type: ignore[arg-type]
        )

    @property
    def is_deflated(self) -> bool:
        return self.transfer_syntax == uid.DeflatedExplicitVRLittleEndian

    def items(self, attributes: Attributes, keyword: str) -> list[Dataset]:
        """The items of a top-level sequence, which may have been too long to be read in passing."""
        element = attributes.get(keyword_dict[keyword])
        if isinstance(element, RawDataElement) and element.value is None:
            self.stream.seek(element.value_tell)
            element = element._replace(value=self.stream.read(min(element.length, limits.MAX_TEXT_BYTES)))
        return _items(element)


def has_dicom_prefix(start: bytes) -> bool:
    return start[_PREAMBLE_BYTES : _PREAMBLE_BYTES + 4] == b"DICM"


@contextmanager
def open_data_set(file: StudyFile) -> Iterator[DataSet | None]:
    """The file's data set, or None if it is not DICOM."""
    with file.open() as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pydicom's warnings quote the header.
        start = stream.read(_PREAMBLE_BYTES + 4)
        if not has_dicom_prefix(start):
            if start[:2] not in (b"\x02\x00", b"\x08\x00") or start[3:4] != b"\x00":  # Old exports lack a preamble.
                yield None
                return
            stream.seek(0)
        elements = data_element_generator(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
        meta = Attributes((int(element.tag), element) for element in elements)
        syntax = meta.text("TransferSyntaxUID") or uid.ImplicitVRLittleEndian
        yield DataSet(_inflated(file, stream) if syntax == uid.DeflatedExplicitVRLittleEndian else stream, syntax, meta)


def _inflated(file: StudyFile, stream: BinaryIO) -> BinaryIO:
    limit = limits.MAX_IMAGE_BYTES // 8
    content = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS).decompress(stream.read(limit), limit + 1)
    limits.check_limit(str(file), len(content), limit, "bytes in a deflated file")
    return BytesIO(content)
