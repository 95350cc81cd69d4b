"""Pictures and pages that let a reader judge a result."""

from monai_cmr_moco.report.picture import write_picture
from monai_cmr_moco.report.study_page import write_report

__all__ = ["write_picture", "write_report"]
