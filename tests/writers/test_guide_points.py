import numpy as np
import pytest

from monai_cmr_moco.core import geometry
from monai_cmr_moco.io.writers import write_shifts, write_user_labels
from tests.writers.conftest import names, read_with_shifts

FILES = ["GPFile_000.txt", "GPFile_001.txt", "SliceInfoFile.txt"]
TO_LPS = np.array([-1, -1, 1])


@pytest.fixture
def points(simulated, study):
    """Guide points on each plane, numbered from 11, and on a view that the study lacks."""
    affines = [*(plane.affine for plane in simulated.study.planes), np.eye(4)]
    slices, lines = [], [["x", "y", "z", "contour type", "sliceID", "weight", "time frame"]]
    for number, affine in enumerate(affines, start=11):
        pose = ["ImagePositionPatient", *affine[:3, 3] * TO_LPS, "ImageOrientationPatient"]
        pose += [*(geometry.unit(affine[:3, :2].T) * TO_LPS).ravel(), "PixelSpacing", 1.7, 2.0]
        slices.append([f"image {number}.dcm", "sliceID: ", number, *pose])
        for pixel, kind in (([30, 40], "SAX_RV_FREEWALL"), ([50, 45], "MITRAL_VALVE")):
            lines.append([*geometry.pixel_to_world(affine, pixel) * TO_LPS, kind, number, 1.0, 0])
    (study / "points").mkdir()
    for name, rows in zip(FILES, (lines, lines[:0:-1], slices), strict=True):
        (study / "points" / name).write_bytes("".join("\t".join(map(str, row)) + "\r\n" for row in rows).encode())
    return study / "points"


def cells(path):
    return np.array([line.split("\t") for line in path.read_bytes().decode().split("\r\n") if line and line[0] != "x"])


def test_all_points_of_all_frames_move_and_nothing_else_changes(simulated, study, points, out):
    write_user_labels(read_with_shifts(study, simulated.shifts), out)
    shifts = np.vstack([simulated.shifts * TO_LPS, np.zeros(3)])
    for name, position, number in zip(FILES, ([0, 1, 2], [0, 1, 2], [4, 5, 6]), (4, 4, 2), strict=True):
        before, after = cells(points / name), cells(out / name)
        moved = after[:, position].astype(float) - before[:, position].astype(float)
        np.testing.assert_allclose(moved, shifts[before[:, number].astype(int) - 11], atol=1e-5)
        np.testing.assert_array_equal(np.delete(after, position, 1), np.delete(before, position, 1))
    assert (out / FILES[0]).read_bytes().startswith(b"x\ty\tz\tcontour type\tsliceID\tweight\ttime frame\r\n")


@pytest.mark.parametrize("in_plane", [False, True])
def test_apply_moves_them_once(simulated, study, points, out, cmr_moco, in_plane):
    shifts = np.array([plane.affine[:3, 0] for plane in simulated.study.planes]) if in_plane else simulated.shifts
    aligned = read_with_shifts(study, shifts)
    write_user_labels(aligned, out / "expected")
    write_shifts(aligned, out / "shifts.csv")

    assert "9 of 10 slices moved" in cmr_moco("apply", out / "shifts.csv", points, "-o", out / "once").text
    assert names(out / "once") == names(out / "expected")
    moved, expected = (cells(out / folder / FILES[1])[:, :3].astype(float) for folder in ("once", "expected"))
    np.testing.assert_allclose(moved, expected, atol=2e-5)
    assert "already corrected" in cmr_moco("apply", out / "shifts.csv", out / "once", "-o", out / "twice").text
    assert "give the folder" in cmr_moco("apply", out / "shifts.csv", points / FILES[0], "-o", out / "part").text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_cardiac_atlas_projects_files_move_too(simulated, study, points, out, encoding):
    write_user_labels(read_with_shifts(study, simulated.shifts), out / "newer")
    older = {"GP_ED.txt": FILES[0], "GP_ES.txt": FILES[1], "SliceInfo.txt": FILES[2]}

    def as_older(path):
        text = path.read_bytes().decode().replace("sliceID", "frameID").replace("PixelSpacing", "Pixel Spacing")
        return text.replace("ImagePosition", "timeFrame\t1\tImagePosition").encode(encoding)

    for name, newer in older.items():
        (points / name).write_bytes(as_older(points / newer))
        (points / newer).unlink()
    write_user_labels(read_with_shifts(study, simulated.shifts), out)
    for name, newer in older.items():
        assert (out / name).read_bytes() == as_older(out / "newer" / newer)
