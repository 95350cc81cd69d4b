"""Images and labels that are stored as one array on one grid: NIfTI, NRRD and MetaImage."""

from monai_cmr_moco.io.volumes.label_cine import LabelCine
from monai_cmr_moco.io.volumes.labels import holds_labels, is_label_file, myocardium_contact, ventricle_values
from monai_cmr_moco.io.volumes.volume import CORRECTED_MARK, Volume, VolumeCine

__all__ = [
    "CORRECTED_MARK",
    "LabelCine",
    "Volume",
    "VolumeCine",
    "holds_labels",
    "is_label_file",
    "myocardium_contact",
    "ventricle_values",
]
