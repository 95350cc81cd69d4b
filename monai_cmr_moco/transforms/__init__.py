"""The steps of the correction as MONAI transforms, each in an array form and a dictionary form ending in ``d``.

Examples:
    >>> from monai.transforms import Compose
    >>> pipeline = Compose([LoadStudyd(), SegmentLVd(), JointAlignd(), ApplyShiftsd()])
    >>> pipeline({"study": "patient_01"})["shifts"]["view"][-1]
    '4ch'
"""

from monai_cmr_moco.transforms.align import JointAlign, JointAlignd, MultiplanarAlign, MultiplanarAlignd
from monai_cmr_moco.transforms.apply import ApplyShifts, ApplyShiftsd
from monai_cmr_moco.transforms.intersection import PlaneIntersection, PlaneIntersectiond
from monai_cmr_moco.transforms.load import LoadStudy, LoadStudyd
from monai_cmr_moco.transforms.motion import RandBreathHold, RandBreathHoldd
from monai_cmr_moco.transforms.pad import ZeroPad, ZeroPadd
from monai_cmr_moco.transforms.segment import SegmentLV, SegmentLVd
from monai_cmr_moco.transforms.shifts import Shifts
from monai_cmr_moco.transforms.ventricle import FitVentricle, FitVentricled

__all__ = [
    "ApplyShifts",
    "ApplyShiftsd",
    "FitVentricle",
    "FitVentricled",
    "JointAlign",
    "JointAlignd",
    "LoadStudy",
    "LoadStudyd",
    "MultiplanarAlign",
    "MultiplanarAlignd",
    "PlaneIntersection",
    "PlaneIntersectiond",
    "RandBreathHold",
    "RandBreathHoldd",
    "SegmentLV",
    "SegmentLVd",
    "Shifts",
    "ZeroPad",
    "ZeroPadd",
]
