"""Finding the studies in what the user gives."""

from monai_cmr_moco.io.discovery.search import find_studies

__all__ = ["find_studies"]
