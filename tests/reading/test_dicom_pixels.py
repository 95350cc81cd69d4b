"""Pixels and geometry as the DICOM standard defines them."""

import pickle

import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom import uid
from pydicom.encaps import encapsulate

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from tests.reading.exports import LPS, changed, enhanced, item, set_pixels, write_dicom, zipped
from tests.reading.results import read

ENCODERS = {
    uid.JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg8_encode(pixels.view("u2"), lossless=True, bitspersample=16),
    uid.JPEGLSLossless: lambda pixels: imagecodecs.jpegls_encode(pixels.view("u2")),
    uid.JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True),
}
PLAIN = [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian]


def encode(image, syntax):
    pixels = image.pixel_array
    if syntax == uid.RLELossless:
        image.compress(syntax)
    elif syntax in ENCODERS:
        frames = pixels.reshape(-1, image.Rows, image.Columns)
        image.PixelData = encapsulate([ENCODERS[syntax](frame) for frame in frames], has_bot=False)
    elif syntax == uid.ExplicitVRBigEndian:
        set_pixels(image, pixels.byteswap())
    image.file_meta.TransferSyntaxUID = syntax
    return image


def only_plane(folder):
    (plane,) = read(folder, only_view="4ch").planes
    return plane


def stored(images):
    return np.stack([image.pixel_array.T for image in images])


@pytest.mark.parametrize("is_enhanced", [False, True])
@pytest.mark.parametrize("is_signed", [False, True])
@pytest.mark.parametrize("syntax", [*PLAIN, uid.RLELossless, *ENCODERS], ids=lambda syntax: syntax.keyword)
def test_every_transfer_syntax_gives_the_same_pixels(series, syntax, is_signed, is_enhanced, tmp_path):
    images = series[8]
    for image in images if is_signed else ():
        set_pixels(image, image.pixel_array.astype(np.int16) - 300)
        image.PixelRepresentation = 1
    expected = stored(images)
    for n, image in enumerate([enhanced(images, 1)] if is_enhanced else images):
        pydicom.dcmwrite(tmp_path / str(n), encode(image, syntax), enforce_file_format=True)
    cine = pickle.loads(pickle.dumps(only_plane(tmp_path).cine))
    assert np.array_equal(cine.read([4, 0, 2]), expected[[4, 0, 2]])
    assert cine.read([0]).dtype == expected.dtype


def test_an_unknown_compression_is_named(series, tmp_path):
    images = [encode(image, uid.RLELossless) for image in series[8]]
    for image in images:
        image.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    with pytest.raises(StudyError, match=r"series 9, image 1 \(file 1\) is compressed in a way that cannot be read"):
        only_plane(write_dicom(images, tmp_path)).cine.read([0])


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
def test_long_and_nested_elements_are_passed_over_also_in_an_archive(series, syntax, tmp_path):
    images, expected = series[8], [image.pixel_array.T for image in series[8]]
    for image in images:
        image.file_meta.TransferSyntaxUID = syntax
        image.private_block(0x0029, "planted", create=True).add_new(0x10, "OB", bytes(range(256)) * 300)
        image.IconImageSequence = item(Rows=2, Columns=2, BitsAllocated=8, PixelData=bytes(4))
        image["IconImageSequence"].is_undefined_length = True
        image.IconImageSequence[0].is_undefined_length_sequence_item = True
    plane = only_plane(zipped(write_dicom(images, tmp_path / "files"), tmp_path / "study.zip"))
    assert np.array_equal(plane.cine.read(range(5)), expected)


def test_pixels_lie_where_itk_puts_them(series, tmp_path):
    plane = only_plane(write_dicom(series[8], tmp_path))
    image = SimpleITK.ReadImage(tmp_path / "series_9" / "0000.dcm")
    assert np.allclose(
        geometry.pixel_to_world(plane.affine, [70, 31]) * LPS, image.TransformIndexToPhysicalPoint((70, 31, 0))
    )
    assert plane.cine.read([0])[0, 70, 31] == image[70, 31, 0]


def test_monochrome1_is_turned_back(series, tmp_path):
    expected = stored(series[8])
    for image in series[8]:
        set_pixels(image, 4095 - image.pixel_array)
    plane = only_plane(write_dicom(changed(series[8], PhotometricInterpretation="MONOCHROME1"), tmp_path))
    assert np.array_equal(plane.cine.read(range(5)), expected)


def test_bits_beyond_those_stored_are_ignored(series, tmp_path):
    expected = stored(series[8])
    for image in series[8]:
        set_pixels(image, image.pixel_array | 0x8000)
    assert np.array_equal(only_plane(write_dicom(series[8], tmp_path)).cine.read(range(5)), expected)


def test_each_frame_has_its_own_rescaling(series, tmp_path):
    expected = stored(series[8]) * np.arange(1, 6)[:, None, None] - 7.0
    file = enhanced(series[8], 1)
    for slope, (image, groups) in enumerate(zip(series[8], file.PerFrameFunctionalGroupsSequence, strict=True), 1):
        changed([image], RescaleSlope=slope, RescaleIntercept=-7)
        groups.PixelValueTransformationSequence = item(RescaleSlope=slope, RescaleIntercept=-7)
    for folder, images in {"classic": series[8], "enhanced": [file]}.items():
        assert np.array_equal(only_plane(write_dicom(images, tmp_path / folder)).cine.read(range(5)), expected)


def test_files_without_a_preamble_are_read(series, tmp_path):
    expected = stored(series[8])
    for n, image in enumerate(series[8]):
        del image.file_meta
        pydicom.dcmwrite(tmp_path / str(n), image, implicit_vr=True, little_endian=True)
    assert np.array_equal(only_plane(tmp_path).cine.read(range(5)), expected)


@pytest.mark.parametrize(
    "attributes",
    [
        {"ImagePositionPatient": None},
        {"ImageOrientationPatient": None},
        {"PixelSpacing": None},
        {"PixelSpacing": [0, 1]},
        {"ImageOrientationPatient": [1, 0, 0, 1, 0, 0]},
    ],
)
def test_geometry_is_never_guessed(series, attributes, tmp_path):
    with pytest.raises(StudyError, match=r"series 9, image 1 \(file 1\) has no usable position") as refusal:
        only_plane(write_dicom(changed(series[8], **attributes), tmp_path))
    assert refusal.value.cause == "missing geometry"
