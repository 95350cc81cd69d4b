"""A triangle mesh, and VTK files of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.staging import staged_file

# 3D Slicer takes a model to be in LPS unless the header (legacy) or a field (XML) says otherwise.
_LEGACY: Final = """\
# vtk DataFile Version 4.2
Left-ventricular myocardium, in mm. SPACE=RAS
ASCII
DATASET POLYDATA
POINTS {vertex_count} float
{vertices}
POLYGONS {face_count} {cell_size}
{cells}
POINT_DATA {vertex_count}
SCALARS epicardial int 1
LOOKUP_TABLE default
{epicardial}
"""
_XML: Final = """\
<?xml version="1.0"?>
<VTKFile type="PolyData" version="0.1" byte_order="LittleEndian">
<PolyData>
<FieldData><Array type="String" Name="SPACE" NumberOfTuples="1" format="ascii">82 65 83 0</Array></FieldData>
<Piece NumberOfPoints="{vertex_count}" NumberOfPolys="{face_count}">
<PointData Scalars="epicardial">
<DataArray type="Int32" Name="epicardial" format="ascii">{epicardial}</DataArray>
</PointData>
<Points><DataArray type="Float32" NumberOfComponents="3" format="ascii">
{vertices}
</DataArray></Points>
<Polys>
<DataArray type="Int32" Name="connectivity" format="ascii">
{faces}
</DataArray>
<DataArray type="Int32" Name="offsets" format="ascii">{offsets}</DataArray>
</Polys>
</Piece>
</PolyData>
</VTKFile>
"""


@dataclass(frozen=True, eq=False)
class Mesh:
    """The closed surface of the myocardium.

    Attributes:
        vertices: (n, 3) in RAS mm.
        faces: (m, 3) vertex numbers, anticlockwise as seen from outside the muscle.
        epicardial: (n,) whether each vertex is on the epicardium rather than the endocardium.
    """

    vertices: Floats
    faces: NDArray[np.intp]
    epicardial: NDArray[np.bool_]

    def save(self, path: Path) -> None:
        """Write a ``.vtk`` or ``.vtp`` file for ParaView and 3D Slicer, marked as RAS."""
        shared = {
            "vertex_count": len(self.vertices),
            "face_count": len(self.faces),
            "vertices": _rows("%.3f %.3f %.3f", self.vertices),
            "epicardial": _rows("%d", self.epicardial),
        }
        if path.suffix == ".vtk":
            text = _LEGACY.format(**shared, cell_size=4 * len(self.faces), cells=_rows("3 %d %d %d", self.faces))
        elif path.suffix == ".vtp":
            offsets = _rows("%d", 3 * np.arange(1, len(self.faces) + 1))
            text = _XML.format(**shared, faces=_rows("%d %d %d", self.faces), offsets=offsets)
        else:
            raise MocoError(f"{path} must end in .vtk or .vtp.")
        with staged_file(path) as partial:
            partial.write_text(text, encoding="ascii")


def _rows(row: str, values: NDArray) -> str:
    return "\n".join([row] * len(values)) % tuple(values.ravel().tolist())
