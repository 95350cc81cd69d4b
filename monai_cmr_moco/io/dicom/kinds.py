"""Which DICOM images are not plain cines, by what their headers declare."""

import re
from functools import lru_cache
from typing import Final

from monai_cmr_moco.io import descriptions
from monai_cmr_moco.io.dicom.elements import Attributes
from monai_cmr_moco.io.dicom.standard import MR_CLASSES, SEGMENTATION_CLASSES

NOT_MR: Final = "not an MR image"
SEGMENTATION: Final = "a segmentation"
CORRECTED: Final = "a copy that cmr-moco corrected"
INVERSION_TIME: Final = "has an inversion time, as in late enhancement"
MAY_BE_CINES: Final = (None, descriptions.DERIVED, INVERSION_TIME, CORRECTED)

_NOT_MAGNITUDE: Final = {"P", "PHASE", "PHASE MAP", "R", "REAL", "I", "IMAGINARY"}
_FLOW_TYPES: Final = {"VELOCITY", "VELOCITY MAP", "FLOW_ENCODED", "M_PCA", "PCA"}
_FLOW_SEQUENCE: Final = re.compile(r"_v\d{2,3}|pc[23]d")  # Siemens names its velocity encoding: *fl2d1_v150in.

# fmt: off
_EVIDENCE: Final = (
    "ImageType", "FrameType", "ComplexImageComponent", "AcquisitionContrast", "ScanningSequence", "SequenceName",
    "PulseSequenceName", "InversionRecovery", "PhaseContrast", "Tagging", "InversionTime", "DerivationDescription",
)
# fmt: on


def other_object(attributes: Attributes) -> str | None:
    """What a file is if it is no MR image: a segmentation, or else a report, a screenshot, a CT image or the like."""
    classes = (attributes.text("SOPClassUID"), attributes.text("MediaStorageSOPClassUID"))
    if any(sop_class in MR_CLASSES for sop_class in classes):
        return None
    if any(sop_class in SEGMENTATION_CLASSES for sop_class in classes):
        return SEGMENTATION
    # A file that breaks off within its class would seem to be of another; the next element shows that it does not.
    goes_on = attributes.text("MediaStorageSOPInstanceUID") or attributes.text("SOPInstanceUID")
    return NOT_MR if goes_on and any(classes) else None


def other_kind(attributes: Attributes) -> str | None:
    """What an MR image is, if it is not part of a plain cine."""
    return _other_kind(tuple(map(attributes.get, _EVIDENCE)))


@lru_cache(maxsize=256)
def _other_kind(values: tuple[bytes | None, ...]) -> str | None:
    stated = Attributes(zip(_EVIDENCE, values, strict=True))
    says = {keyword: stated.text(keyword) for keyword in _EVIDENCE}
    image_type = (says["FrameType"] or says["ImageType"]).upper().split("\\")
    terms = {*image_type, says["ComplexImageComponent"], says["AcquisitionContrast"]}
    scanning = set(says["ScanningSequence"].split("\\"))
    sequence = (says["SequenceName"] or says["PulseSequenceName"]).lower()
    declared = {
        descriptions.LOCALISER: "LOCALIZER" in terms,
        descriptions.FLOW: says["PhaseContrast"] == "YES" or terms & _FLOW_TYPES or _FLOW_SEQUENCE.search(sequence),
        descriptions.TAGGING: says["Tagging"] in ("GRID", "LINE")
        or "TAGGING" in terms
        or re.search("tag|grid", sequence),
        descriptions.LATE_ENHANCEMENT: "IR" in scanning or says["InversionRecovery"] == "YES",
    }
    if kind := next((kind for kind, is_so in declared.items() if is_so), None):
        return kind
    if terms & _NOT_MAGNITUDE:
        return "phase images, as of a flow series"
    if says["DerivationDescription"].startswith("cmr-moco"):
        return CORRECTED
    if re.match(r"0*[1-9]", says["InversionTime"]):  # Most plain cines have none, or 0.
        return INVERSION_TIME
    return descriptions.DERIVED if image_type[0] == "DERIVED" else None
