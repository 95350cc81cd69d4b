"""3D Slicer's segmentations and sequences, as pynrrd reads them."""

import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK

from monai_cmr_moco.io.writers import apply_shifts, write_cines, write_planes, write_shifts, write_user_labels
from tests.writers.conftest import read_with_shifts

SPACES = {"left-posterior-superior": [-1, -1, 1], "right-anterior-superior": [1, 1, 1]}
SEGMENTS = {
    "Segment0_Name": "Pool",
    "Segment0_Layer": "0",
    "Segment0_LabelValue": "1",
    "Segment1_Name": "Wall",
    "Segment1_LabelValue": "1",
    "Segment1_Layer": "1",
    "Segment1_Tags": "TerminologyEntry:a~b^c|",
    "Segmentation_SourceRepresentation": "Binary labelmap",
}


def save(path, pixels, affine, list_axis=None, space="left-posterior-superior", **keys):
    *directions, origin = affine[:3].T * SPACES[space]
    kinds = ["domain"] * 3
    if list_axis is not None:
        pixels = np.moveaxis(pixels, 3, list_axis)
        directions.insert(list_axis, np.full(3, np.nan))
        kinds.insert(list_axis, "list")
    header = {"space": space, "space directions": np.array(directions), "space origin": origin, "kinds": kinds}
    nrrd.write(str(path), pixels, header | keys, compression_level=1)
    return path


def load(path):
    """The pixels with any list axis last, the affine in RAS mm, and the header."""
    pixels, header = nrrd.read(str(path))
    spatial = np.isfinite(header["space directions"][:, 0])
    columns = np.vstack([header["space directions"][spatial], header["space origin"]]) * SPACES[header["space"]]
    pixels = pixels if spatial.all() else np.moveaxis(pixels, spatial.argmin(), 3)
    return pixels, np.vstack([columns.T, [0, 0, 0, 1]]), header


@pytest.fixture(params=["correct", "apply"])
def corrected(request, simulated, study, out, tmp_path):
    """Gives the corrected copy of a file in the study's folder."""

    def copy(path):
        result = read_with_shifts(study, simulated.shifts)
        if request.param == "correct":
            write_user_labels(result, out)
            write_cines(result, out)
        else:
            write_shifts(result, tmp_path / "shifts.csv")
            apply_shifts(tmp_path / "shifts.csv", [path], out)
        return out / path.name

    return copy


@pytest.fixture(scope="module")
def plain(simulated, tmp_path_factory):
    """Each file's pixels and affine before and after a correction of NIfTI files."""
    before, after = simulated.write(tmp_path_factory.mktemp("before"), labels=True), tmp_path_factory.mktemp("after")
    result = read_with_shifts(before, simulated.shifts)
    write_cines(result, after)
    write_user_labels(result, after)
    images = lambda name: (nib.load(folder / f"{name}.nii.gz") for folder in (before, after))  # noqa: E731
    return lambda name: [(np.asanyarray(image.dataobj), image.affine) for image in images(name)]


def layers(labels):
    return np.stack([labels[..., 0] == 1, labels[..., 0] > 0], axis=-1).astype("u1")


@pytest.mark.parametrize("view", ["sa", "la_4ch"])
def test_layers_come_back_with_their_keys(plain, study, corrected, view):
    (labels, affine), (expected, expected_affine) = plain(f"lv_{view}")
    path = save(study / "drawn.seg.nrrd", layers(labels), affine, 0, **SEGMENTS, **{"DICOM.instanceUIDs": "planted"})
    path.write_bytes(path.read_bytes().replace(b"Wall", "Myokärd".encode()))
    copy = corrected(path)
    pixels, found_affine, header = load(copy)
    assert header["kinds"] == ["list", "domain", "domain", "domain"]
    assert {key: header[key] for key in SEGMENTS} == SEGMENTS | {"Segment1_Name": header["Segment1_Name"]}
    assert "Segment1_Name:=Myokärd\n".encode() in copy.read_bytes()
    assert b"planted" not in copy.read_bytes()
    np.testing.assert_allclose(found_affine, expected_affine, atol=1e-4)
    assert (pixels != layers(expected)).sum() <= 0.01 * pixels.sum()
    assert SimpleITK.ReadImage(copy).GetNumberOfComponentsPerPixel() == 2


def test_labels_cut_to_their_box_lose_no_pixel(plain, study, corrected):
    (labels, affine), (expected, _) = plain("lv_sa")
    low, high = np.argwhere(labels[..., 0]).min(0), np.argwhere(labels[..., 0]).max(0) + 1
    keys = {"Segmentation_ReferenceImageExtentOffset": " ".join(map(str, low)), "Segment0_Extent": "0 1 0 1 0 1"}
    cut = labels[(*map(slice, low, high), 0)]
    path = save(study / "cut.seg.nrrd", cut, affine @ nib.affines.from_matvec(np.eye(3), low), **keys)
    pixels, found_affine, header = load(corrected(path))

    start = np.array(header["Segmentation_ReferenceImageExtentOffset"].split(), int)
    np.testing.assert_allclose(found_affine, affine @ nib.affines.from_matvec(np.eye(3), start), atol=1e-3)
    assert header["Segment0_Extent"] == "0 {} 0 {} 0 {}".format(*np.subtract(pixels.shape, 1))
    np.testing.assert_array_equal(np.argwhere(pixels) + start, np.argwhere(expected[..., 0]))


@pytest.mark.parametrize(("list_axis", "space"), [(0, "right-anterior-superior"), (3, "left-posterior-superior")])
def test_a_sequence_keeps_its_axes_space_and_times(plain, study, corrected, list_axis, space):
    (images, affine), (expected, _) = plain("sa")
    (study / "sa.nii.gz").unlink()
    keys = {f"axis {list_axis} index type": "numeric", f"axis {list_axis} index values": "0 300 600"}
    path = save(study / "sa.seq.nrrd", images, affine, list_axis, space, **keys)
    pixels, found_affine, header = load(corrected(path))
    assert (header["space"], header["kinds"].index("list")) == (space, list_axis)
    assert {key: header[key] for key in keys} == keys
    np.testing.assert_allclose(found_affine, affine, atol=1e-4)
    np.testing.assert_allclose(pixels, expected, atol=1)


@pytest.mark.parametrize("name", ["mask.nrrd", "mask.nhdr"])
def test_itks_four_axes_stay_as_they_are(simulated, plain, study, corrected, tmp_path, name):
    (labels, affine), (expected, _) = plain("lv_sa")
    nib.save(nib.Nifti1Image(labels, affine), tmp_path / "labels.nii")
    source = SimpleITK.ReadImage(tmp_path / "labels.nii")
    SimpleITK.WriteImage(source, study / name)
    found = SimpleITK.ReadImage(corrected(study / name))
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(found).T, expected)
    np.testing.assert_allclose(
        found.GetOrigin() + found.GetSpacing(), source.GetOrigin() + source.GetSpacing(), atol=1e-4
    )


def test_lossless_planes_keep_the_layers_too(simulated, plain, study, out):
    (labels, affine), _ = plain("lv_sa")
    save(study / "drawn.seg.nrrd", layers(labels), affine, 0, **SEGMENTS)
    write_planes(read_with_shifts(study, simulated.shifts), out)
    pixels, found_affine, header = load(out / "drawn_02.seg.nrrd")
    np.testing.assert_array_equal(pixels, layers(labels)[:, :, 2:3])
    np.testing.assert_allclose(found_affine, nib.load(out / "sa_02.nii.gz").affine, atol=1e-4)
    assert header["Segment1_Layer"] == "1"
