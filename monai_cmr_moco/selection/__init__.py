"""Which planes of a study are used, and which view each shows. The rules are listed in ``rules``."""

from monai_cmr_moco.selection.label_check import check_user_labels
from monai_cmr_moco.selection.rules import needs_labels, select, select_and_label, select_planes
from monai_cmr_moco.selection.sections import Known, known_labels, label_sections, read_sections

__all__ = [
    "Known",
    "check_user_labels",
    "known_labels",
    "label_sections",
    "needs_labels",
    "read_sections",
    "select",
    "select_and_label",
    "select_planes",
]
