"""The mesh that saves itself, until the pipeline calls ``write_mesh``."""

from pathlib import Path

from monai_cmr_moco.core import mesh
from monai_cmr_moco.io.writers.surfaces import write_mesh


class Mesh(mesh.Mesh):
    def save(self, path: Path) -> None:
        write_mesh(self, path)
