"""Quirks of real exports, each of which must give the clean study's shifts."""

import copy
import random

import numpy as np
import pytest

from tests.reading.exports import (
    by_series,
    changed,
    decimals,
    enhanced,
    flat,
    item,
    new_series,
    set_pixels,
    write_dicom,
)
from tests.reading.results import aligned, assert_same_shifts, reasons


def one_series(images, number):
    for n, image in enumerate(images, start=1):
        image.InstanceNumber = n
    return new_series(images, number)


def study_time_varies(series):
    for n, image in enumerate(flat(series)):
        image.StudyTime = f"10130{n % 2}"
    return flat(series)


def slice_first_numbers_without_trigger_times(series):
    stack = one_series(flat(zip(*series[:6], strict=True)), 1)
    return changed(stack + one_series(flat(series[6:]), 2), TriggerTime=None)


def one_series_for_everything(series):
    return one_series(flat(series), 1)


def shuffled_instance_numbers(series):
    for images in series:
        for image, number in zip(images, [3, 5, 1, 4, 2], strict=True):
            image.InstanceNumber = number
    return flat(series)


def fewer_phases_and_a_missing_frame(series):
    series[2] = changed(series[2][:4], CardiacNumberOfImages=4)
    del series[7][2]
    return flat(series)


def trigger_times_hold_something_else(series):
    changed(flat(series[:3]), TriggerTime=0)
    for images in series[3:]:
        for image, time in zip(images, [700, 13, 2500, 90, 1100], strict=True):
            image.TriggerTime = time
    return flat(series)


def exported_twice(series):
    again = copy.deepcopy(series[3])
    for image in again:
        image.SOPInstanceUID = f"2.25.9.{image.InstanceNumber}"
    return flat(series) + copy.deepcopy(series[2]) + again + new_series(series[8], 99_000)


def enhanced_files(series):
    return [enhanced(images, number) for number, images in enumerate(series, start=1)]


def several_stacks_in_one_enhanced_file(series):
    grids = {}
    for image in flat(series):
        grids.setdefault((image.Rows, image.Columns), []).append(image)
    return [enhanced(images[::-1], number) for number, images in enumerate(grids.values(), start=1)]


def another_position_in_a_private_sequence(series):
    files = [enhanced(flat(series[:6]), 1), *flat(series[6:])]
    for holder in [*files[0].PerFrameFunctionalGroupsSequence, *files]:
        block = holder.private_block(0x0019, "a vendor", create=True)
        block.add_new(0x0F, "SQ", item(ImagePositionPatient=[500, 0, 0]))
    return files


def cosines_not_quite_orthonormal(series):
    for n, image in enumerate(flat(series)):
        row, column = np.reshape(image.ImageOrientationPatient, (2, 3)).astype(float)
        skew = 1e-3 * (1 + n % 2)
        image.ImageOrientationPatient = decimals([*(1.002 * row + skew * column), *(column + skew * row)])
    return flat(series)


def rows_and_columns_swapped(series):
    for image in flat(series):
        set_pixels(image, image.pixel_array.T)
        image.PixelSpacing = image.PixelSpacing[::-1]
        image.ImageOrientationPatient = [*image.ImageOrientationPatient[3:], *image.ImageOrientationPatient[:3]]
    return flat(series)


def misleading_descriptions(series):
    changed(flat(series[:6]), SeriesDescription="cine 4ch")
    for images, description in zip(series[6:], ["cine SAX", "localizer", "cine 2ch"], strict=True):
        changed(images, SeriesDescription=description)
    return flat(series)


def anonymised_file_by_file(series):
    for n, image in enumerate(flat(series)):
        image.FrameOfReferenceUID, image.SeriesInstanceUID = f"2.25.7.{n}", f"2.25.8.{n}"
    return flat(series)


TRAITS = [
    study_time_varies,
    slice_first_numbers_without_trigger_times,
    one_series_for_everything,
    shuffled_instance_numbers,
    fewer_phases_and_a_missing_frame,
    trigger_times_hold_something_else,
    exported_twice,
    enhanced_files,
    several_stacks_in_one_enhanced_file,
    another_position_in_a_private_sequence,
    cosines_not_quite_orthonormal,
    rows_and_columns_swapped,
    misleading_descriptions,
    anonymised_file_by_file,
]


@pytest.mark.parametrize("trait", TRAITS)
def test_a_trait_changes_no_shift(exam, trait, tmp_path):
    result = aligned(write_dicom(trait(by_series(exam.images())), tmp_path))
    assert_same_shifts(result, exam.result)


def test_files_are_shuffled_over_folders_and_their_names_repeat(exam, tmp_path):
    images = changed(exam.images(), SeriesDescription=None, ProtocolName=None)
    random.Random(0).shuffle(images)
    write_dicom(images, tmp_path, lambda n, _: f"d{n % 3}/IM{n // 3}")
    assert_same_shifts(aligned(tmp_path), exam.result)


@pytest.mark.parametrize(
    ("position", "poor_first", "same_series"), [(2, True, False), (3, False, True), (8, False, False)]
)
def test_of_a_repeated_plane_the_one_that_fits_is_kept(exam, position, poor_first, same_series, tmp_path):
    series = by_series(exam.images())
    good = series[position]
    poor = new_series(good, int(good[0].SeriesNumber) if same_series else 0 if poor_first else 99_000)
    for image in poor:
        if poor_first:  # Planned again by eye.
            image.ImagePositionPatient = decimals(np.add(image.ImagePositionPatient, [1, -1, -1]))
        set_pixels(image, np.roll(image.pixel_array, (6, -5), (0, 1)))
        if same_series:
            changed([image], SeriesInstanceUID=good[0].SeriesInstanceUID, InstanceNumber=image.InstanceNumber + 25)
            image.TriggerTime = round(1.1 * image.TriggerTime)
    result = aligned(write_dicom(flat(series) + poor, tmp_path))
    for plane, clean in zip(result.study.planes, exam.result.study.planes, strict=True):
        assert np.array_equal(plane.affine, clean.affine)
        assert np.array_equal(plane.cine.read([0]), clean.cine.read([0]))
    # The stack was segmented with the poor slice in it, which moves the networks' window a little.
    assert_same_shifts(result, exam.result, tolerance_mm=0.15 if position < 6 else 0.02)
    (reason,) = reasons(result.study).values()
    assert reason.startswith(f"repeated by series {good[0].SeriesNumber}")
    assert reason.endswith("fits the other planes better")
