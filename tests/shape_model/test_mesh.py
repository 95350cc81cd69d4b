from xml.etree import ElementTree

import nibabel as nib
import numpy as np
import pytest

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.io.writers import write_mesh
from monai_cmr_moco.ventricle.shape_model import fit_shape_model
from tests.shape_model.shapes import POSE, half_ellipsoid


@pytest.fixture(scope="module")
def fit():
    return fit_shape_model(half_ellipsoid((24, 27, 80), 8))


def test_the_mesh_lies_on_the_ventricle(fit):
    local = nib.affines.apply_affine(np.linalg.inv(POSE), fit.mesh.vertices)
    levels = np.linalg.norm(local / np.add((24, 27, 80), 8 * fit.mesh.point_data["epicardial"][:, None]), axis=1)
    assert np.abs(levels - 1).mean() < 0.02
    assert local[:, 2].min() == pytest.approx(0, abs=0.01)


def test_the_mesh_is_closed_faces_outward_and_holds_the_mass(fit):
    edges = {(a, b) for face in fit.mesh.faces.tolist() for a, b in zip(face, face[1:] + face[:1], strict=True)}
    assert len(edges) == fit.mesh.faces.size
    assert edges == {(b, a) for a, b in edges}
    volume_ml = np.linalg.det(fit.mesh.vertices[fit.mesh.faces]).sum() / 6000
    assert 1.05 * volume_ml == pytest.approx(fit.mass_g, rel=0.01)


def test_the_legacy_file_says_that_it_is_in_ras(fit, tmp_path):
    write_mesh(fit.mesh, tmp_path / "lv.vtk")
    lines, count = (tmp_path / "lv.vtk").read_text().splitlines(), len(fit.mesh.vertices)
    assert "SPACE=RAS" in lines[1]
    assert np.allclose(np.loadtxt(lines[5 : 5 + count]), fit.mesh.vertices, atol=1e-3)
    assert np.array_equal(np.loadtxt(lines[6 + count :][: len(fit.mesh.faces)])[:, 1:], fit.mesh.faces)


def test_the_xml_file_says_that_it_is_in_ras(fit, tmp_path):
    write_mesh(fit.mesh, tmp_path / "lv.vtp")
    root = ElementTree.parse(tmp_path / "lv.vtp")

    def numbers(path):
        return np.array(root.find(path).text.split(), dtype=float)

    assert bytes(numbers(".//FieldData/Array[@Name='SPACE']").astype(np.uint8)) == b"RAS\0"
    assert np.allclose(numbers(".//Points/DataArray"), fit.mesh.vertices.ravel(), atol=1e-3)
    assert np.array_equal(numbers(".//DataArray[@Name='connectivity']"), fit.mesh.faces.ravel())


def test_other_formats_are_refused(fit, tmp_path):
    with pytest.raises(MocoError, match=r"\.vtk or \.vtp"):
        write_mesh(fit.mesh, tmp_path / "lv.stl")
