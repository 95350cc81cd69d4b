"""Breath-hold motion correction of multiplanar cardiac cine MRI.

:func:`correct` does the whole job. ``monai_cmr_moco.transforms`` has its steps as MONAI transforms.
"""

from typing import TYPE_CHECKING

from monai_cmr_moco.core.errors import MocoError, StudyError

if TYPE_CHECKING:
    from monai_cmr_moco.cohort.run import correct

__version__ = "0.2.0"
__all__ = ["MocoError", "StudyError", "__version__", "correct"]


def __getattr__(name: str) -> object:
    # On demand, so that importing any one module does not import them all.
    if name == "correct":
        from monai_cmr_moco.cohort.run import correct

        return correct
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
