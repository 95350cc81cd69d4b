import csv
from dataclasses import replace
from xml.etree import ElementTree

import nibabel as nib
import numpy as np
import pytest
import torch

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.correction import Correction
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.io.writers import write_function, write_surfaces, write_volume
from monai_cmr_moco.ventricle import fit_ventricle
from tests.ventricle.phantom import Phantom, relabelled


def result_of(sections, ventricle=None, shifts=None):
    shifts = torch.zeros(len(sections), 3) if shifts is None else shifts
    correction = Correction(shifts, ("aligned",) * len(sections))
    ventricle = ventricle or fit_ventricle(correction.apply(sections))
    return Result(Study("phantom", ()), (0,), sections, correction, cines=sections, ventricle=ventricle)


def rows_of(path):
    return list(csv.reader(path.read_text().splitlines()))


def test_the_tables(sections, ventricle, tmp_path):
    write_function(result_of(sections, ventricle), tmp_path)
    heading, *frames = rows_of(tmp_path / "function.csv")
    assert heading == ["frame", "time_ms", "lv_volume_ml", "lv_mass_g", "rv_volume_ml"]
    curves = [range(20), ventricle.times_ms, ventricle.lv_volume_ml, ventricle.lv_mass_g, ventricle.rv_volume_ml]
    assert np.array(frames, float) == pytest.approx(np.transpose(curves), abs=1e-3)
    segments = rows_of(tmp_path / "segments.csv")
    assert len(segments) == 18
    assert segments[9][:2] == ["9", "mid inferoseptal"]
    assert np.array(segments[9][2:], float) == pytest.approx(ventricle.segment_thickness_mm[:, 8], abs=1e-3)


def test_what_is_unknown_is_left_empty_or_not_written(tmp_path):
    result = result_of(relabelled(Phantom().sections(), lambda labels: labels * (labels == 1)))
    for write in (write_function, write_surfaces, write_volume):
        write(result, tmp_path)
        write(replace(result, ventricle=None), tmp_path / "none")
    assert [bool(cell) for cell in rows_of(tmp_path / "function.csv")[1]] == [True, False, True, False, False]
    written = {path.name for path in tmp_path.rglob("*")}
    assert written == {"function.csv", "segments.csv", "surfaces", "lv.pvd", "endocardium_000.vtp", "lv_3d.nii.gz"}
    assert np.unique(nib.load(tmp_path / "lv_3d.nii.gz").dataobj).tolist() == [0, 1]


def test_vtk_reads_the_time_series(sections, ventricle, tmp_path):
    xml, support = (pytest.importorskip(f"vtkmodules.{name}") for name in ("vtkIOXML", "util.numpy_support"))
    write_surfaces(result_of(sections, ventricle), tmp_path)
    entries = ElementTree.parse(tmp_path / "surfaces/lv.pvd").findall("Collection/DataSet")
    assert [(float(e.get("timestep")), int(e.get("part"))) for e in entries] == [
        (45 * frame, part) for frame in range(20) for part in range(2)
    ]
    reader = xml.vtkXMLPolyDataReader()
    reader.SetFileName(str(tmp_path / "surfaces" / entries[21].get("file")))
    reader.Update()
    surface, to_numpy = reader.GetOutput(), support.vtk_to_numpy
    assert to_numpy(surface.GetPoints().GetData()) == pytest.approx(ventricle.epicardium[10], abs=1e-3)
    assert np.array_equal(to_numpy(surface.GetPolys().GetConnectivityArray()), ventricle.faces.ravel())
    thickness, segments = (to_numpy(surface.GetPointData().GetArray(name)) for name in ("thickness_mm", "aha_segment"))
    assert thickness == pytest.approx(ventricle.thickness_mm[10], abs=1e-3)
    assert np.array_equal(segments, ventricle.segments)
    assert surface.GetFieldData().GetAbstractArray("SPACE").GetValue(0) == "RAS"


def test_the_volume_holds_the_whole_correction(tmp_path):
    phantom, slope = Phantom((0, 1)), np.array([0.5, -1, 2])

    def brightness(points):
        return 1000 + phantom.local(points) @ slope

    def imaged(section):
        pixels = np.moveaxis(np.indices(section.labels.shape[1:]), 0, -1)
        ramp = torch.tensor(brightness(geometry.pixel_to_world(section.affine.numpy(), pixels))).float()
        return replace(section, image=torch.stack([ramp, ramp / 2]) * (1 if section.view == "sa" else 3))

    shifts = torch.tensor(np.random.default_rng(0).normal(0, 4, (14, 3)))
    moved = [imaged(section).shifted(-shift) for section, shift in zip(phantom.sections(), shifts, strict=True)]
    write_volume(result_of(moved, shifts=shifts), tmp_path)
    labels, image = (nib.load(tmp_path / f"{name}_3d.nii.gz") for name in ("lv", "image"))
    assert labels.affine[:3, :3] == pytest.approx(phantom.pose[:3, :3], abs=0.04)
    assert np.array_equal(image.affine, labels.affine)
    assert image.shape == labels.shape

    points = nib.affines.apply_affine(labels.affine, np.moveaxis(np.indices(labels.shape[:3]), 0, -1))
    for frame in range(2):
        semi_axes, found = phantom.semi_axes(frame), labels.dataobj[..., frame]
        below_base = phantom.local(points) - [0, 0, semi_axes[1, 2]]
        cavity, whole = (
            (np.linalg.norm(below_base / own, axis=-1) < 1) & (below_base[..., 2] < 0) for own in semi_axes
        )
        for true, value in ((cavity, 1), (whole & ~cavity, 2)):
            assert 2 * np.sum(true & (found == value)) / (true.sum() + np.sum(found == value)) > 0.97
        assert np.abs(image.dataobj[..., frame] * (frame + 1) - brightness(points))[whole].mean() < 5
