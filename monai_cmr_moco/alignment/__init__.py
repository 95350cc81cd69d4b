"""Aligners: they take a study's sections and return shifts. They move no pixels and write no files."""

from monai_cmr_moco.alignment.intersection import intersect
from monai_cmr_moco.alignment.methods import align, align_each, align_studies
from monai_cmr_moco.core.options import METHODS, Method

__all__ = ["METHODS", "Method", "align", "align_each", "align_studies", "intersect"]
