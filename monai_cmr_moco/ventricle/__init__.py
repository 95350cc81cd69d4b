"""The fitted left ventricle, its measures, and the paper's shape model."""

from monai_cmr_moco.ventricle.fit import fit_ventricle
from monai_cmr_moco.ventricle.phases import end_diastole

__all__ = ["end_diastole", "fit_ventricle"]
