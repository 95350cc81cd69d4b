"""Studies from the files that users have. The writers are in :mod:`monai_cmr_moco.io.writers`."""

from monai_cmr_moco.core.choices import Choices
from monai_cmr_moco.io.discovery import find_studies
from monai_cmr_moco.io.reading import read_study

__all__ = ["Choices", "find_studies", "read_study"]
