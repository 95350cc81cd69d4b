"""Removing findings that cannot be the ventricle, given the rest of the study."""

from collections.abc import Sequence

from monai_cmr_moco.segmentation.search import Search

_LEAST_CONFIDENCE = 0.7


def remove_false_ventricles(study: Sequence[Search]) -> None:
    for search in study:
        search.findings = [
            found if found and found.confidence > _LEAST_CONFIDENCE else None for found in search.findings
        ]
