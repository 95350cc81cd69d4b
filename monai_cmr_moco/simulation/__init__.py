"""Breath-hold motion with its truth, on synthetic studies or added to real ones."""

from monai_cmr_moco.simulation.motion import Breathing, add_motion
from monai_cmr_moco.simulation.scoring import ShiftErrors, shift_errors
from monai_cmr_moco.simulation.synthetic import SimulatedStudy, simulate_study, write_demo_study
from monai_cmr_moco.simulation.ventricle import DISEASES, Disease

__all__ = [
    "DISEASES",
    "Breathing",
    "Disease",
    "ShiftErrors",
    "SimulatedStudy",
    "add_motion",
    "shift_errors",
    "simulate_study",
    "write_demo_study",
]
