"""Views by anatomy."""

from dataclasses import replace
from itertools import combinations

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.labels import left_ventricle
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.io import Choices
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.selection import select, select_and_label, select_planes
from monai_cmr_moco.selection.inventory import Inventory
from monai_cmr_moco.selection.rules import select_by_headers
from monai_cmr_moco.simulation import simulate_study
from tests.reading.exports import as_volume, flat, write_dicom, write_nifti
from tests.reading.results import aligned, read, reasons

SIEMENS = [*(("sa", n) for n in range(7001, 12002, 1000)), ("2ch", 17001), ("3ch", 16001), ("4ch", 14001)]


class CountingSegmenter(Segmenter):
    passes = 0

    def segment_studies(self, *arguments, **options):
        self.passes += 1
        return super().segment_studies(*arguments, **options)


@pytest.fixture(scope="module")
def siemens(data):
    return read(data / "studies" / "siemens_full")


def chosen(study):
    return [(plane.view, int(plane.source.split()[1])) for plane in study.planes]


def views_by_geometry(planes):
    unnamed = [replace(plane, view="sa", source=str(n)) for n, plane in enumerate(planes)]
    unnamed = [plane.acquired(view_is_given=False, index_is_given=False, hint=None) for plane in unnamed]
    study = select_by_headers(Inventory(planes=unnamed), Choices())
    return [plane.view for plane in sorted(study.planes, key=lambda plane: int(plane.source))]


def test_the_real_study_has_six_slices_and_three_views(siemens_labelled):
    study, sections = siemens_labelled
    assert chosen(study) == SIEMENS
    assert [reason[:18] for reason in reasons(study).values()] == ["a right-heart view"] * 2
    images = [Section.of_image(section.view, section.affine, section.image) for section in sections]
    assert all(map(torch.equal, Segmenter().segment(images), (section.labels for section in sections)))


@pytest.mark.parametrize("seed", range(3))
def test_breathing_and_missing_descriptions_do_not_change_the_views(siemens, seed):
    rng = np.random.default_rng(seed)
    moved = [
        replace(p, affine=geometry.translated(p.affine, rng.normal(0, 3, 3))).acquired(hint=None)
        for p in siemens.planes
    ]
    assert chosen(select_planes(replace(siemens, planes=tuple(moved)), Segmenter())) == SIEMENS


def test_right_heart_views_are_no_long_axis_views(siemens):
    planes = tuple(plane for plane in siemens.planes if plane.source[7:] not in ("14001", "16001", "17001"))
    study = select_planes(replace(siemens, planes=planes), Segmenter())
    assert chosen(study) == SIEMENS[:6]
    assert [(notice.severity, notice.code) for notice in study.notices] == [("review", "views_left_out")]


@pytest.mark.parametrize("case", ["siemens_full", "case_2"])
def test_every_subset_of_two_patients_views_is_named_by_geometry(data, case):
    planes = aligned(data / "contours" / case).study.planes
    for subset in (subset for count in (1, 2, 3) for subset in combinations(planes[6:], count)):
        assert views_by_geometry([*subset, *planes[:6]]) == [plane.view for plane in (*subset, *planes[:6])]


@pytest.mark.parametrize("mirror", [1, -1], ids=["usual", "dextrocardia"])
def test_simulated_patients_views_are_named_by_geometry(mirror):
    for seed in range(10):
        planes = simulate_study(seed, labels_only=True, shape=(32, 32), spacing=5, slices=5).study.planes
        mirrored = [replace(plane, affine=np.diag([mirror, 1, 1, 1]) @ plane.affine) for plane in planes]
        assert views_by_geometry(mirrored) == [plane.view for plane in planes]


POSES = {
    **{
        f"turned by {angle}": Rotation.from_euler("z", angle, degrees=True).as_matrix() for angle in (-90, -60, 90, 180)
    },
    "feet first": np.diag([-1, 1, -1]),
    "mirrored": np.diag([-1, 1, 1]),
    "mirrored and prone": np.diag([1, -1, 1]),
}


@pytest.fixture(scope="module")
def siemens_labelled(siemens):
    return select_and_label(siemens, Segmenter())


@pytest.mark.parametrize("has_right_ventricle", [True, False])
@pytest.mark.parametrize("pose", POSES)
def test_views_are_named_from_the_anatomy_however_the_patient_lies(siemens_labelled, pose, has_right_ventricle):
    study, sections = siemens_labelled
    move = nib.affines.from_matvec(POSES[pose].astype(float))
    planes = [replace(plane, view="sa", affine=move @ plane.affine) for plane in study.planes]
    unnamed = [plane.acquired(view_is_given=False, index_is_given=False, hint=None) for plane in planes]
    found = select_by_headers(Inventory(planes=unnamed), Choices())
    labels = {plane.source: section.labels for plane, section in zip(study.planes, sections, strict=True)}
    keep = torch.clone if has_right_ventricle else left_ventricle
    moved = [Section(plane.view, torch.tensor(plane.affine), keep(labels[plane.source])) for plane in found.planes]
    selected, moved = select(found, moved)
    assert chosen(selected) == SIEMENS
    assert [section.view for section in moved] == [view for view, _ in SIEMENS]


def test_slices_run_from_base_to_apex_even_in_an_upturned_study(simulated, tmp_path):
    for n, plane in enumerate(simulated.study.planes):
        labels, affine = as_volume([plane], labels=True)
        write_nifti(tmp_path / f"{9 - n}.nii", labels, np.diag([1, -1, -1, 1]) @ affine)
    assert [plane.source for plane in aligned(tmp_path).study.of_view("sa")] == [f"{9 - n}.nii" for n in range(6)]


def test_the_networks_run_only_as_often_as_needed(simulated, series, tmp_path):
    segmenter = CountingSegmenter()
    select_planes(read(simulated.write(tmp_path / "nifti")), segmenter)
    assert segmenter.passes == 0
    select_and_label(read(write_dicom(flat(series), tmp_path / "dicom")), segmenter)
    assert segmenter.passes == 1


def test_a_stack_alone_can_be_selected(data):
    study = select_planes(read(data / "studies" / "ge_short_axis_only"), Segmenter())
    assert [(plane.source, plane.frame_count) for plane in study.planes] == [
        (f"series 5#{n}", 20) for n in range(1, 11)
    ]
