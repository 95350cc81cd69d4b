"""The ways in which archives, challenges and converters lay a study out. Each must give the clean study's shifts."""

import zipfile

import nibabel as nib
import numpy as np
import pytest
import SimpleITK
from pydicom import uid

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.views import VIEWS, image_name
from tests.reading.exports import as_volume, by_series, changed, flat, new_series, write_dicom, write_nifti, zipped
from tests.reading.results import aligned, assert_same_shifts, located, read, reasons


def volumes(exam):
    return {image_name(view): as_volume(exam.result.study.of_view(view)) for view in VIEWS}


def pacs_export(exam, folder):
    images = exam.images()
    report = changed(new_series(images[:1], 900), SOPClassUID=uid.BasicTextSRStorage, PixelData=None)
    write_dicom(images + report, folder, lambda n, image: f"DICOM/PA1/ST1/SE{image.SeriesNumber}/IM{n}")
    index = changed(new_series(images[:1], 0), SOPClassUID=uid.MediaStorageDirectoryStorage, PixelData=None)
    write_dicom(index, folder, lambda *_: "DICOMDIR")
    (folder / "viewer").mkdir()
    (folder / "viewer" / "README.txt").write_text("Insert the disc.")
    return folder


def stored_zip(exam, folder):
    return zipped(write_dicom(exam.images(), folder / "files"), folder / "study.zip", zipfile.ZIP_STORED)


def biobank_pair(exam, folder):
    series = by_series(exam.images())
    for n, images in enumerate(series[:6], start=1):
        changed(images, SeriesDescription=f"CINE_segmented_SAX_b{n}")
    analysis = new_series(flat(series[:6]), 900, SeriesDescription="CINE_segmented_SAX_InlineVF")
    for field, images in {20209: flat(series[:6]) + analysis, 20208: flat(series[6:])}.items():
        write_dicom(images, folder / str(field), lambda n, _: f"{n}.dcm")
        (folder / str(field) / "manifest.cvs").write_text("filename,date\n0.dcm,Aug 1, 2015")
        path = zipped(folder / str(field), folder / "zips" / f"1000015_{field}_2_0.zip")
    assert located(path).name == "1000015_2"
    return path


def kaggle(exam, folder):
    series = by_series(exam.images())
    series[8] = changed(series[8][:3], CardiacNumberOfImages=3)
    return write_dicom(flat(series), folder, lambda n, image: f"study/sax_{image.SeriesNumber}/IM-{n:04}.dcm")


def ukbb_cardiac(exam, folder):
    for name, (pixels, affine) in volumes(exam).items():
        if name != "sa":
            affine[:3, 2] = -affine[:3, 2] + 0.4 * affine[:3, 0]
        write_nifti(folder / f"{name}.nii.gz", pixels.astype(np.float32), affine)
        write_nifti(folder / f"{name}_ED.nii.gz", pixels[..., 0], affine)
        write_nifti(folder / f"{name}_ES.nii.gz", pixels[..., 2], affine)
    return folder


def one_frame_uncompressed(exam, folder):
    for name, (pixels, affine) in volumes(exam).items():
        write_nifti(folder / f"{name}.nii", pixels[..., 0].squeeze(), affine)
    return folder


def one_file_per_slice(exam, folder):
    for name, plane in zip("ihgfedcba", exam.result.study.planes, strict=True):
        pixels, affine = as_volume([plane])
        if name in "acegi":  # Time on the third axis.
            pixels, affine[:3, 2] = pixels[:, :, 0], plane.normal
        write_nifti(folder / f"{name}.nii.gz", pixels, affine)
    return folder


def reoriented_to_ras(exam, folder):
    for name, (pixels, affine) in volumes(exam).items():
        nib.save(nib.as_closest_canonical(nib.Nifti1Image(pixels, affine)), folder / f"{name}.nii.gz")
    return folder


def nrrd_and_metaimage_in_a_zip(exam, folder):
    (folder / "files").mkdir()
    for (pixels, affine), name in zip(volumes(exam).values(), ["a.nrrd", "b.mha", "c.nrrd", "d.mha"], strict=True):
        image = SimpleITK.ReadImage(write_nifti(folder / "between.nii", pixels, affine))
        SimpleITK.WriteImage(image, folder / "files" / name, useCompression=True)
    return zipped(folder / "files", folder / "study.zip")


@pytest.mark.parametrize(
    "layout",
    [
        pacs_export,
        stored_zip,
        biobank_pair,
        kaggle,
        ukbb_cardiac,
        one_frame_uncompressed,
        one_file_per_slice,
        nrrd_and_metaimage_in_a_zip,
    ],
)
def test_a_layout_changes_no_shift(exam, layout, tmp_path):
    assert_same_shifts(aligned(layout(exam, tmp_path)), exam.result)


def test_another_axis_order_changes_no_shift(exam, tmp_path):
    result = aligned(reoriented_to_ras(exam, tmp_path))
    for plane, shift in zip(exam.result.study.planes, exam.result.correction.shifts, strict=True):
        # The slices keep the file's numbers, which may now run the other way.
        distances = [
            abs((other.affine[:3, 3] - plane.affine[:3, 3]) @ plane.normal) if other.view == plane.view else np.inf
            for other in result.study.planes
        ]
        assert np.linalg.norm(result.correction.shifts[np.argmin(distances)] - shift) < 0.02


def test_mnms2_has_one_long_axis_view(exam, tmp_path):
    for view, name in {"sa": "SA", "la_4ch": "LA"}.items():
        pixels, affine = volumes(exam)[view]
        write_nifti(tmp_path / "clean" / f"{view}.nii.gz", pixels, affine)
        for phase, frames in {"CINE": slice(None), "ED": 0, "ES": 2}.items():
            write_nifti(tmp_path / "001" / f"001_{name}_{phase}.nii.gz", pixels[..., frames], affine)
    result = aligned(tmp_path / "001")
    assert_same_shifts(result, aligned(tmp_path / "clean"))
    assert {plane.source for plane in result.study.planes} == {"001_SA_CINE.nii.gz", "001_LA_CINE.nii.gz"}
    assert len(reasons(result.study)) == 4


def test_acdc_takes_its_spacing_from_the_header(simulated, tmp_path):
    pixels, _ = as_volume(simulated.study.of_view("sa"))
    for name, frames in {"4d": slice(None), "frame01": 0, "frame03": 2}.items():
        image = nib.Nifti1Image(pixels[..., frames], np.eye(4))
        image.header["pixdim"][1:4] = 1.8, 2.0, 10
        nib.save(image, tmp_path / f"patient001_{name}.nii.gz")
    study = read(tmp_path)
    assert [plane.source for plane in study.planes] == ["patient001_4d.nii.gz"] * 6
    assert geometry.pixel_spacing(study.planes[0].affine) == pytest.approx([1.8, 2.0])


def test_parallel_long_axis_planes_all_count(simulated_exam, tmp_path):
    planes = simulated_exam.result.study.planes
    write_nifti(tmp_path / "stack.nii.gz", *as_volume(planes[:6]))
    pixels, affine = as_volume(planes[8:])
    write_nifti(tmp_path / "others.nii.gz", pixels.repeat(3, axis=2), geometry.slice_affine(affine, -1))
    assert [(plane.view, plane.index) for plane in aligned(tmp_path).study.planes[6:]] == [("4ch", n) for n in range(3)]
