"""Everything that is written for one study. Writers fill the folder that they are given, and change no input."""

from importlib import import_module
from typing import TYPE_CHECKING, Final

from monai_cmr_moco.io.writers.edits import read_edited_labels
from monai_cmr_moco.io.writers.function import write_function
from monai_cmr_moco.io.writers.heart_volume import write_volume
from monai_cmr_moco.io.writers.planes import write_planes
from monai_cmr_moco.io.writers.shifts import PlaneShift, read_shifts, write_shifts
from monai_cmr_moco.io.writers.surfaces import write_mesh, write_surfaces
from monai_cmr_moco.io.writers.user_labels import unwritten_files, write_user_labels
from monai_cmr_moco.io.writers.views import as_written, write_cines, write_labels, write_view

if TYPE_CHECKING:
    from monai_cmr_moco.io.writers.applying import apply_shifts
    from monai_cmr_moco.io.writers.dicom import write_dicom, write_seg

_NEED_PYDICOM: Final = {"apply_shifts": "applying", "write_dicom": "dicom", "write_seg": "dicom"}

__all__ = [
    "PlaneShift",
    "apply_shifts",
    "as_written",
    "read_edited_labels",
    "read_shifts",
    "unwritten_files",
    "write_cines",
    "write_dicom",
    "write_function",
    "write_labels",
    "write_mesh",
    "write_planes",
    "write_seg",
    "write_shifts",
    "write_surfaces",
    "write_user_labels",
    "write_view",
    "write_volume",
]


def __getattr__(name: str) -> object:
    # On demand, since pydicom is slow to import.
    if name in _NEED_PYDICOM:
        return getattr(import_module(f"{__name__}.{_NEED_PYDICOM[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
