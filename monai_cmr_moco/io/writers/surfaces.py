"""Triangle meshes as VTK files, for ParaView and 3D Slicer."""

from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.mesh import Mesh
from monai_cmr_moco.core.result import Result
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
{arrays}
"""
_LEGACY_ARRAY: Final = "SCALARS {name} {type} 1\nLOOKUP_TABLE default\n{values}"
_XML: Final = """\
<?xml version="1.0"?>
<VTKFile type="PolyData" version="0.1" byte_order="LittleEndian">
<PolyData>
<FieldData><Array type="String" Name="SPACE" NumberOfTuples="1" format="ascii">82 65 83 0</Array></FieldData>
<Piece NumberOfPoints="{vertex_count}" NumberOfPolys="{face_count}">
<PointData Scalars="{first}">
{arrays}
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
_XML_ARRAY: Final = '<DataArray type="{type}32" Name="{name}" format="ascii">{values}</DataArray>'
_COLLECTION: Final = """\
<?xml version="1.0"?>
<VTKFile type="Collection" version="0.1" byte_order="LittleEndian">
<Collection>
{entries}
</Collection>
</VTKFile>
"""


def write_surfaces(result: Result, folder: Path) -> None:
    """Write ``surfaces/endocardium_000.vtp``, ``epicardium_000.vtp`` and so on, and ``lv.pvd`` that plays them."""
    if (ventricle := result.ventricle) is None:
        return
    folder, entries = folder / "surfaces", []
    for frame, (time, thickness) in enumerate(zip(ventricle.times_ms, ventricle.thickness_mm, strict=True)):
        arrays = {"thickness_mm": thickness} if np.isfinite(thickness).all() else {}
        walls = {"endocardium": ventricle.endocardium[frame], "epicardium": ventricle.epicardium[frame]}
        for part, (wall, vertices) in enumerate(walls.items()):
            if np.isfinite(vertices).all():
                name, step = f"{wall}_{frame:03}.vtp", time if np.isfinite(time) else frame
                write_mesh(Mesh(vertices, ventricle.faces, arrays | {"aha_segment": ventricle.segments}), folder / name)
                entries.append(f'<DataSet timestep="{step:g}" part="{part}" name="{wall}" file="{name}"/>')
    (folder / "lv.pvd").write_text(_COLLECTION.format(entries="\n".join(entries)), encoding="ascii")


def write_mesh(mesh: Mesh, path: Path) -> None:
    """Write a ``.vtk`` or ``.vtp`` file, marked as RAS."""
    vertices, faces = mesh.vertices, mesh.faces
    shared = {"vertex_count": len(vertices), "face_count": len(faces), "vertices": _rows("%.3f %.3f %.3f", vertices)}
    arrays = [
        (name, "Float", _rows("%.3f", values)) if values.dtype.kind == "f" else (name, "Int", _rows("%d", values))
        for name, values in mesh.point_data.items()
    ]
    if path.suffix == ".vtk":
        data = "\n".join(_LEGACY_ARRAY.format(name=name, type=kind.lower(), values=rows) for name, kind, rows in arrays)
        text = _LEGACY.format(**shared, arrays=data, cell_size=4 * len(faces), cells=_rows("3 %d %d %d", faces))
    elif path.suffix == ".vtp":
        data = "\n".join(_XML_ARRAY.format(name=name, type=kind, values=rows) for name, kind, rows in arrays)
        offsets = _rows("%d", 3 * np.arange(1, len(faces) + 1))
        text = _XML.format(**shared, first=arrays[0][0], arrays=data, faces=_rows("%d %d %d", faces), offsets=offsets)
    else:
        raise MocoError(f"{path} must end in .vtk or .vtp.")
    with staged_file(path) as partial:
        partial.write_text(text, encoding="ascii")


def _rows(row: str, values: NDArray) -> str:
    return "\n".join([row] * len(values)) % tuple(values.ravel().tolist())
