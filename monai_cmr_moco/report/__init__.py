"""Pictures and pages that let a reader judge a result."""

from dataclasses import replace
from typing import Any

from monai_cmr_moco.report import picture, study_page

__all__ = ["write_picture", "write_report"]


def write_picture(result: Any, path: Any, *old: Any) -> None:
    picture.write_picture(replace(result, figures=old[0]) if old else result, path)


def write_report(result: Any, path: Any, *old: Any) -> None:
    study_page.write_report(replace(result, figures=path) if old else result, old[1] if old else path)
