"""Nothing that a user may have wanted is lost without a word, and routine exclusions stay quiet."""

import numpy as np
import pytest

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.io.writers.derived import DERIVATION
from monai_cmr_moco.segmentation import Segmenter
from monai_cmr_moco.selection import select_planes
from tests.reading.exports import as_volume, changed, decimals, flat, new_series, set_pixels, write_dicom, write_nifti
from tests.reading.results import read, reasons
from tests.reading.test_dicom_series import CLEAN, sources

DERIVED = {"ImageType": ["DERIVED", "PRIMARY", "M"]}


def notable(study):
    return {item.source for item in study.left_out if item.notable}


def noticed(study, severity):
    return tuple(notice.reason for notice in study.notices if notice.severity == severity)


def selected(images, folder):
    return select_planes(read(write_dicom(images, folder)), Segmenter())


def moved(images, number, series, slices, **attributes):
    """Copies of ``images``, so many of the stack's gaps towards the apex."""
    step = np.subtract(series[1][0].ImagePositionPatient, series[0][0].ImagePositionPatient)
    position = decimals(np.add(images[0].ImagePositionPatient, slices * step))
    return new_series(images, number, ImagePositionPatient=position, **attributes)


def with_frames(images, count):
    """A cine of ``count`` frames that fill its heartbeat."""
    frames = [new_series([images[n * len(images) // count]], images[0].SeriesNumber)[0] for n in range(count)]
    for n, image in enumerate(frames):
        changed([image], InstanceNumber=n + 1, TriggerTime=n * 900 / count, CardiacNumberOfImages=count)
    return frames


def test_routine_exclusions_are_quiet(series, tmp_path):
    others = [
        *new_series([images[0] for images in series], 20),
        *moved(series[0], 21, series, -1, PhaseContrast="YES"),
        *moved(series[0], 22, series, -1, SeriesDescription="SAX_InlineVF"),
        *new_series(series[2], 23, **DERIVED),
        *moved(series[2], 24, series, 0.4, DerivationDescription=DERIVATION, **DERIVED),
        *new_series(series[3], 25, SeriesDescription="tagging"),
    ]
    study = selected(flat(series) + others, tmp_path)
    assert sources(study) == CLEAN
    assert (notable(study), noticed(study, "note"), noticed(study, "review")) == (set(), (), ())


def test_a_repeated_slice_is_notable(series, tmp_path):
    assert notable(selected(flat(series) + new_series(series[2], 20), tmp_path)) == {"series 3"}


@pytest.mark.parametrize(
    ("positions", "attributes"),
    [
        ([2], DERIVED),
        (range(6), DERIVED),
        (range(9), {"InversionTime": 300}),
        ([8], {"SeriesDescription": "cine 4ch pre-stress"}),
    ],
)
def test_a_cine_with_an_odd_header_is_used_where_no_plainer_one_is(series, positions, attributes, tmp_path):
    changed(flat(series[n] for n in positions), **attributes)
    assert sources(read(write_dicom(flat(series), tmp_path))) == CLEAN


def test_inline_analyses_never_stand_in_for_the_stack(series, tmp_path):
    changed(flat(series[:6]), SeriesDescription="SAX_InlineVF")
    with pytest.raises(StudyError, match="no short-axis stack"):
        read(write_dicom(flat(series), tmp_path))


@pytest.mark.parametrize("position", [2, 5])
@pytest.mark.parametrize("fault", ["few frames", "frame of reference"])
def test_a_slice_lost_from_the_stack_is_a_doubt(series, position, fault, tmp_path):
    if fault == "few frames":
        del series[position][2:]
    else:
        changed(series[position], FrameOfReferenceUID="2.25.77")
    source, study = f"series {position + 1}", read(write_dicom(flat(series), tmp_path))
    assert notable(study) == {source}
    assert noticed(study, "review") == (f"the stack lacks a slice where {source} lies, which --keep would use",)
    kept = read(tmp_path, keep=(source,))
    assert (sources(kept), noticed(kept, "review")) == (CLEAN, ())


def test_a_stack_whose_only_view_lies_askew_needs_a_review(series, tmp_path):
    askew = changed(series[8], ImageOrientationPatient=[1, 0, 0, 0, 1, 0], SeriesDescription="cine 4ch")
    (reason,) = noticed(read(write_dicom(flat(series[:6]) + askew, tmp_path)), "review")
    assert reason.startswith("every long-axis view was left out (series 9)")


def test_views_at_another_heart_rate_are_notable(series, tmp_path):
    changed(flat(series[7:]), NominalInterval=550)
    study = read(write_dicom(flat(series), tmp_path))
    assert (notable(study), noticed(study, "review")) == ({"series 8", "series 9"}, ())


def test_a_second_complete_exam_is_a_doubt(series, tmp_path):
    second = [new_series(images, 20 + n, StudyInstanceUID="2.25.99") for n, images in enumerate(series)]
    study = read(write_dicom(flat(series + second), tmp_path, lambda n, _: f"{n}.dcm"))
    (doubt,), (note,) = noticed(study, "review"), noticed(study, "note")
    assert doubt.startswith("a second exam (from series 20)")
    assert note.startswith("left out series 20 and 8 others")


def test_a_slice_through_the_valve_is_no_part_of_the_stack(series, tmp_path):
    valve, next_slice = moved(series[0], 20, series, -2.6), moved(series[5], 21, series, 1)
    for image in valve + next_slice:
        set_pixels(image, np.zeros_like(image.pixel_array))
    study = selected(flat(series) + valve + next_slice, tmp_path)
    assert sources(study) == CLEAN | {"series 21"}
    assert (notable(study), len(noticed(study, "note"))) == ({"series 20"}, 1)


def test_an_uneven_stack_is_noted(series, tmp_path):
    (note,) = noticed(selected(flat(series[:2] + series[3:]), tmp_path), "note")
    assert "unevenly spaced" in note


@pytest.mark.parametrize("states_count", [True, False])
@pytest.mark.parametrize(
    ("kept", "is_late"), [(slice(None, -3), False), (slice(1, None), False), (slice(3, None), True)]
)
def test_trigger_times_keep_a_stack_whole(series, kept, is_late, states_count, tmp_path):
    series = [with_frames(images, 18) for images in (*series[1:4], series[8])]
    series[1] = series[1][kept]
    study = selected(changed(flat(series), CardiacNumberOfImages=18 if states_count else None), tmp_path)
    assert {plane.frame_count for plane in study.planes} == {18}
    assert noticed(study, "note") == (
        f"series 3 lacks {18 - len(series[1])} of its 18 frames, for which neighbours stand in",
    )
    assert (
        noticed(study, "review")
        == ("series 3 starts 150 ms after the other planes, so it lacks end-diastole",) * is_late
    )


def test_a_cine_without_a_position_is_left_out_only_if_it_is_not_needed(series, tmp_path):
    spare = new_series(series[8], 20, ImagePositionPatient=None)
    study = read(write_dicom(flat(series) + spare, tmp_path / "spare"))
    assert (sources(study), notable(study)) == (CLEAN, {"series 20"})
    assert "no usable position" in reasons(study)["series 20"]
    for name, images in {
        "view": flat(series[:8]) + spare,
        "slice": flat(series) + new_series(series[2], 20, ImagePositionPatient=None),
        "unknown": flat(series) + new_series(series[2], 20, ImageOrientationPatient=None),
    }.items():
        with pytest.raises(StudyError, match=r"series 20, image 1 \(file \d+\) has no usable position.*--leave-out"):
            read(write_dicom(images, tmp_path / name))


def test_series_without_numbers_are_not_named_after_their_files(series, tmp_path):
    write_dicom(changed(flat(series), SeriesNumber=None), tmp_path, lambda _, image: image.SOPInstanceUID)
    assert sources(read(tmp_path)) == {f"series u{n}" for n in range(1, 10)}
    assert reasons(read(tmp_path, leave_out=("u1",))) == {"series u1": "named by --leave-out"}


def test_inspect_shows_notes_and_doubts(cmr_moco, series, tmp_path):
    changed(series[2], FrameOfReferenceUID="2.25.77")
    text = cmr_moco("inspect", write_dicom(flat(series), tmp_path)).text
    assert "unevenly spaced" in text
    assert "lacks a slice where series 3 lies" in text


@pytest.mark.parametrize(("gap", "codes"), [(1, ["spacing_lost"]), (3, [])])
def test_a_stack_whose_spacing_was_lost_needs_a_review(simulated, gap, codes, tmp_path):
    pixels, _ = as_volume(simulated.study.of_view("sa"))
    write_nifti(tmp_path / "sa.nii", pixels, np.diag([1, 1, gap, 1]))
    assert [notice.code for notice in read(tmp_path).notices if notice.needs_review] == codes
