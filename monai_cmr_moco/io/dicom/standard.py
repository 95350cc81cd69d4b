"""The few tags and UIDs of PS3.6 that reading a cine needs. Importing pydicom for them takes longer than reading."""

from typing import Final

IMPLICIT_LITTLE_ENDIAN: Final = "1.2.840.10008.1.2"
EXPLICIT_LITTLE_ENDIAN: Final = "1.2.840.10008.1.2.1"
DEFLATED: Final = "1.2.840.10008.1.2.1.99"
BIG_ENDIAN: Final = "1.2.840.10008.1.2.2"

MR_CLASSES: Final = ("1.2.840.10008.5.1.4.1.1.4", "1.2.840.10008.5.1.4.1.1.4.1", "1.2.840.10008.5.1.4.1.1.4.4")
"""Classic, enhanced, and legacy converted enhanced."""
SEGMENTATION_CLASSES: Final = ("1.2.840.10008.5.1.4.1.1.66.4", "1.2.840.10008.5.1.4.1.1.66.7")
"""Binary or fractional, and label maps."""

SHORT_VRS: Final = frozenset(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
LONG_VRS: Final = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())

# fmt: off
ELEMENTS: Final = {
    "MediaStorageSOPClassUID": 0x00020002, "MediaStorageSOPInstanceUID": 0x00020003, "TransferSyntaxUID": 0x00020010,
    "ImageType": 0x00080008, "SOPClassUID": 0x00080016, "SOPInstanceUID": 0x00080018, "AcquisitionTime": 0x00080032,
    "SeriesDescription": 0x0008103E, "DerivationDescription": 0x00082111, "FrameType": 0x00089007,
    "ComplexImageComponent": 0x00089208, "AcquisitionContrast": 0x00089209, "PatientName": 0x00100010,
    "PatientID": 0x00100020, "ScanningSequence": 0x00180020, "SequenceName": 0x00180024, "SliceThickness": 0x00180050,
    "EchoTime": 0x00180081, "InversionTime": 0x00180082, "ProtocolName": 0x00181030, "TriggerTime": 0x00181060,
    "NominalInterval": 0x00181062, "HeartRate": 0x00181088, "CardiacNumberOfImages": 0x00181090,
    "PulseSequenceName": 0x00189005, "InversionRecovery": 0x00189009, "PhaseContrast": 0x00189014,
    "Tagging": 0x00189028, "EffectiveEchoTime": 0x00189082, "StudyInstanceUID": 0x0020000D,
    "SeriesInstanceUID": 0x0020000E, "SeriesNumber": 0x00200011, "InstanceNumber": 0x00200013,
    "ImagePositionPatient": 0x00200032, "ImageOrientationPatient": 0x00200037, "FrameOfReferenceUID": 0x00200052,
    "TemporalPositionIdentifier": 0x00200100, "TemporalPositionIndex": 0x00209128,
    "NominalCardiacTriggerDelayTime": 0x00209153, "ConcatenationFrameOffsetNumber": 0x00209228,
    "RRIntervalTimeNominal": 0x00209251, "PhotometricInterpretation": 0x00280004, "NumberOfFrames": 0x00280008,
    "Rows": 0x00280010, "Columns": 0x00280011, "PixelSpacing": 0x00280030, "BitsAllocated": 0x00280100,
    "BitsStored": 0x00280101, "PixelRepresentation": 0x00280103, "RescaleIntercept": 0x00281052,
    "RescaleSlope": 0x00281053, "PixelData": 0x7FE00010,
}
FRAME_SEQUENCES: Final = {
    "SharedFunctionalGroupsSequence": 0x52009229, "PerFrameFunctionalGroupsSequence": 0x52009230,
}
# Standard groups only: a private one may hold a position that is not the frame's. Of two, the later one counts.
FUNCTIONAL_GROUPS: Final = {
    "PlanePositionSequence": 0x00209113, "PlaneOrientationSequence": 0x00209116, "PixelMeasuresSequence": 0x00289110,
    "PixelValueTransformationSequence": 0x00289145, "FrameContentSequence": 0x00209111,
    "CardiacSynchronizationSequence": 0x00189118, "MRImageFrameTypeSequence": 0x00189226,
    "MRModifierSequence": 0x00189115, "MRImagingModifierSequence": 0x00189006, "MREchoSequence": 0x00189114,
    "UnassignedSharedConvertedAttributesSequence": 0x00209170,
    "UnassignedPerFrameConvertedAttributesSequence": 0x00209171,
}
# fmt: on
TAGS: Final = ELEMENTS | FRAME_SEQUENCES | FUNCTIONAL_GROUPS

BINARY_FORMATS: Final = {
    **dict.fromkeys(("Rows", "Columns", "BitsAllocated", "BitsStored", "PixelRepresentation"), "H"),
    **dict.fromkeys(("TemporalPositionIndex", "ConcatenationFrameOffsetNumber"), "L"),
    **dict.fromkeys(("EffectiveEchoTime", "NominalCardiacTriggerDelayTime", "RRIntervalTimeNominal"), "d"),
}
"""For ``struct``. The other numbers are text."""
