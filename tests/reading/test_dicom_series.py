"""Which series are used, and why the others are not."""

import numpy as np
import pytest
from pydicom import uid

from monai_cmr_moco.core.errors import StudyError
from tests.reading.exports import changed, decimals, enhanced, flat, item, new_series, write_dicom
from tests.reading.results import read, reasons

CLEAN = {f"series {number}" for number in range(1, 10)}


def sources(study):
    return {plane.source for plane in study.planes}


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"SeriesDescription": "trufi_localizer"}, "localiser"),
        ({"SequenceName": "*fl2d1_v150in"}, "flow"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "P"]}, "flow"),
        ({"PhaseContrast": "YES"}, "flow"),
        ({"SeriesDescription": "cine_tagging_3sl_SAX_b1s"}, "tagging"),
        ({"Tagging": "GRID"}, "tagging"),
        ({"ScanningSequence": ["GR", "IR"]}, "late enhancement"),
        ({"InversionTime": 280}, "late enhancement"),
        ({"SeriesDescription": "LGE_PSIR"}, "late enhancement"),
        ({"ImageType": ["DERIVED", "SECONDARY"]}, "derived"),
        ({"SeriesDescription": "CINE_segmented_SAX_InlineVF"}, "derived"),
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage}, "not an MR image"),
        ({"PatientID": "someone else"}, "another patient"),
        ({"FrameOfReferenceUID": "2.25.77"}, "frame of reference"),
        ({"SeriesDescription": "cine dobutamine"}, "rest and stress"),
    ],
)
def test_other_series_are_left_out_with_their_reason(series, attributes, reason, tmp_path):
    study = read(write_dicom(flat(series) + new_series(series[2], 20, **attributes), tmp_path))
    assert sources(study) == CLEAN
    assert list(reasons(study)) == ["series 20"]
    assert reason in reasons(study)["series 20"]


def test_a_description_counts_on_a_plane_of_its_own_if_the_sequence_differs(series, tmp_path):
    changed(series[6], SeriesDescription="tagging", EchoTime=4.1)
    changed(series[7], SeriesDescription="tagging")
    assert reasons(read(write_dicom(flat(series), tmp_path))) == {"series 7": "a tagging series"}


def test_a_number_names_a_series_and_not_a_file_or_folder(series, tmp_path):
    write_dicom(flat(series), tmp_path, lambda n, _: f"{n // 5}/{n % 5}")
    study = read(tmp_path, leave_out=("2", "8/"))
    assert sources(study) == CLEAN - {"series 2", "series 9"}
    assert {len(plane.cine.frames) for plane in study.planes} == {5}


def test_single_images_and_echoes_are_no_cines(series, tmp_path):
    echoes = new_series(series[3], 21)
    for n, image in enumerate(echoes):
        image.EchoTime = 2 + n
    stills = new_series([images[0] for images in series], 20)
    study = read(write_dicom(flat(series) + stills + echoes, tmp_path))
    assert sources(study) == CLEAN
    assert [reason[:10] for reason in reasons(study).values()] == ["not a cine"] * 2


def test_an_enhanced_file_declares_its_kind_frame_by_frame(series, tmp_path):
    flow = enhanced(series[2], 20)
    flow.SharedFunctionalGroupsSequence[0].MRImageFrameTypeSequence = item(AcquisitionContrast="FLOW_ENCODED")
    assert reasons(read(write_dicom([*flat(series), flow], tmp_path))) == {"series 20": "a flow series"}


@pytest.mark.parametrize(
    ("count", "attributes"), [(9, {}), (3, {"NominalInterval": 520}), (4, {"SeriesDescription": "stress cine"})]
)
def test_a_second_acquisition_is_not_mixed_in(series, count, attributes, tmp_path):
    second = [new_series(images, 20 + n, **attributes) for n, images in enumerate(series[-count:])]
    study = read(write_dicom(flat(series + second), tmp_path))
    assert sources(study) == CLEAN
    assert all("acquisition" in reason for reason in reasons(study).values())


def test_one_odd_heartbeat_is_not_another_acquisition(series, tmp_path):
    changed(series[4], NominalInterval=450)
    assert sources(read(write_dicom(flat(series), tmp_path))) == CLEAN


def test_one_odd_uid_does_not_cost_a_slice(series, tmp_path):
    series[4][0].FrameOfReferenceUID = "2.25.77"
    assert sources(read(write_dicom(flat(series), tmp_path))) == CLEAN


def test_views_of_another_frame_of_reference_need_the_option(series, tmp_path):
    changed(flat(series[6:]), FrameOfReferenceUID="2.25.77")
    write_dicom(flat(series), tmp_path)
    review, note = read(tmp_path).notices
    assert (review.severity, review.code) == ("review", "views_left_out")
    assert "--one-exam" in note.reason
    assert sources(read(tmp_path, one_exam=True)) == CLEAN


def test_two_patients_in_one_folder_are_refused_without_naming_them(series, tmp_path):
    other = [new_series(images, 20 + n, PatientID="planted-other") for n, images in enumerate(series)]
    with pytest.raises(StudyError, match="more than one patient") as refusal:
        read(write_dicom(flat(series + other), tmp_path, lambda n, _: f"{n}.dcm"))
    assert "planted" not in str(refusal.value)


def test_a_longer_axial_stack_is_not_taken_for_the_short_axis(series, tmp_path):
    axial = [
        new_series(series[0], 20 + n, ImageOrientationPatient=[1, 0, 0, 0, 1, 0], ImagePositionPatient=[0, 0, 8 * n])
        for n in range(10)
    ]
    assert sources(read(write_dicom(flat(series + axial), tmp_path))) == CLEAN


def test_a_study_that_is_derived_throughout_is_read(series, tmp_path):
    assert sources(read(write_dicom(changed(flat(series), ImageType=["DERIVED", "SECONDARY"]), tmp_path))) == CLEAN


def test_a_stack_of_one_phase_is_used_beside_cines(series, tmp_path):
    stack = changed([images[0] for images in series[:6]], CardiacNumberOfImages=1)
    assert sources(read(write_dicom(stack + flat(series[6:]), tmp_path / "plain"))) == CLEAN
    with pytest.raises(StudyError, match="no short-axis stack"):
        read(write_dicom(changed(stack, EchoTime=3.2) + flat(series[6:]), tmp_path / "another sequence"))


def test_a_concatenation_in_the_order_of_phases_splits_no_cine(series, tmp_path):
    by_phase = [images[frame] for frame in range(5) for images in series[:6]]
    parts = [enhanced(by_phase[start : start + 12], 1) for start in (0, 12, 24)]
    for n, part in enumerate(parts):
        changed([part], SOPInstanceUID=f"2.25.8.{n}", InstanceNumber=1, ConcatenationFrameOffsetNumber=12 * n)
    study = read(write_dicom(parts, tmp_path))
    assert len(study.planes) == 6
    for plane, images in zip(study.planes, series, strict=False):
        assert np.array_equal(plane.cine.read(range(plane.frame_count)), [image.pixel_array.T for image in images])


def test_a_study_of_single_frames_is_read(series, tmp_path):
    assert sources(read(write_dicom([images[0] for images in series], tmp_path))) == CLEAN


@pytest.mark.parametrize(("missing", "expected"), [(2, [0, 1, 1, 3, 4]), (0, [1, 1, 2, 3, 4]), (4, [0, 1, 2, 3, 3])])
def test_a_neighbour_stands_in_for_a_missing_frame(series, missing, expected, tmp_path):
    pixels = np.stack([image.pixel_array.T for image in series[0]])
    del series[0][missing]
    plane = read(write_dicom(flat(series), tmp_path)).planes[0]
    assert np.array_equal(plane.cine.read(range(plane.frame_count)), pixels[expected])
    assert plane.frame_interval_ms == 150


def test_a_stack_alone_is_a_study(series, tmp_path):
    study = read(write_dicom(flat(series[:6]), tmp_path))
    assert ([plane.view for plane in study.planes], study.notices) == (["sa"] * 6, ())


def test_a_missing_stack_is_named(series, tmp_path):
    with pytest.raises(StudyError, match="has no short-axis stack: only series 7") as refusal:
        read(write_dicom(flat(series[6:]), tmp_path))
    assert refusal.value.cause == "no short-axis stack"


def test_the_exam_is_told_from_another_patients_and_holds_no_identifier(series, tmp_path):
    exam = read(write_dicom(flat(series), tmp_path / "a")).exam
    assert exam == read(write_dicom(flat(series[1:8]), tmp_path / "b", lambda n, _: f"{n}")).exam
    assert exam != read(write_dicom(changed(flat(series), PatientID="planted-other"), tmp_path / "c")).exam
    assert int(exam, 16)


def test_one_view_is_enough_when_only_that_is_asked_for(series, tmp_path):
    (plane,) = read(write_dicom(series[8], tmp_path), only_view="4ch").planes
    assert (plane.view, plane.source) == ("4ch", "series 9")


def test_options_override_each_choice(series, tmp_path):
    changed(series[6], PhaseContrast="YES")
    changed(series[7], ImagePositionPatient=decimals([0, 0, 0]), ImageOrientationPatient=[1, 0, 0, 0, 1, 0])
    study = read(write_dicom(flat(series), tmp_path), keep=("7",), views=(("series 8", "3ch"),), leave_out=("1",))
    assert [(plane.view, plane.source[7:]) for plane in study.planes] == [
        *(("sa", str(number)) for number in range(2, 7)),
        *[("2ch", "7"), ("3ch", "8"), ("4ch", "9")],
    ]
    assert reasons(study) == {"series 1": "named by --leave-out"}
    with pytest.raises(StudyError, match="no series or file 77"):
        read(tmp_path, leave_out=("77",))
