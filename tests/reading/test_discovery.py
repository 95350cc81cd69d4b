"""Finding studies."""

import shutil
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_cmr_moco.core.errors import MocoError, StudyError
from monai_cmr_moco.core.staging import STATE_FOLDER
from monai_cmr_moco.io import find_studies, read_study
from monai_cmr_moco.io.listing import list_files
from tests.reading.exports import as_volume, changed, flat, new_series, write_dicom, write_nifti, zipped


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def found(*inputs, **options):
    return [location.name for location in find_studies(inputs, **options)]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["sa.nii.gz", "planes/sa_00.nii.gz"], ["in"]),
        (["b/sa.nii.gz", "a/lv_sa.nii", "c/notes.txt", "truth.json", ".hidden/sa.nii"], ["a", "b", "c"]),
        (["a/sa.nii.gz"], ["a"]),
        (["a/sa.nii.gz", f"out/{STATE_FOLDER}/record", "out/a/sa.nii.gz"], ["a"]),
        (["images/sa.nii.gz", "labels/lv_sa.nii.gz"], ["in"]),
        (["images/sa.nii.gz", "labels/sa.nii.gz"], ["images", "labels"]),
        (["s1/a/sa.nii", "s1/b/sa.nii", "s2/a/sa.nii", "s2/c/sa.nii"], ["s1_a", "s1_b", "s2_a", "s2_c"]),
        (["p1/v1/sa.nii", "p2/v1/sa.nii", "p2/v2/sa.nii", "p3/nifti/sa.nii"], ["p1_v1", "p2_v1", "p2_v2", "p3"]),
        (["sa.nii", "a/sa.nii", "b/sa.nii"], ["a", "b"]),
        (["atlas.nii", "data/a/sa.nii", "data/b/sa.nii"], ["data_a", "data_b"]),
        (["sa.nii", "la_4ch.nii", "a/sa.nii", "b/sa.nii"], ["in"]),
        (["a/GPFile_000.txt", "b/GPFile_000.txt"], ["a", "b"]),
        (["001_SA_ED.nii", "001_LA_ED.nii", "002_SA_ED.nii"], ["001", "002"]),
        (["1_20208_2_0.zip", "1_20209_2_0.zip", "1_20210_2_0.zip", "1_20209_3_0.zip"], ["1_2", "1_3"]),
        (["sa.nii", "shifts.csv", "edits/1/lv_sa.nii", "edits/2/lv_sa.nii"], ["in"]),
        (["export/a/sa.nii", "export/b/sa.nii", "viewer/start.exe"], ["export_a", "export_b"]),
        ([], ["in"]),
    ],
)
def test_folders_of_studies_are_told_from_studies(files, expected, tmp_path):
    assert found(touch(tmp_path / "in", *files)) == expected


def test_either_biobank_zip_finds_the_other(tmp_path):
    pair = tuple(touch(tmp_path, name) / name for name in ("7_20208_2_0.zip", "7_20209_2_0.zip"))
    assert [location.paths for location in find_studies(pair[::-1])] == [pair]


def test_biobank_zips_are_paired_across_folders_and_inputs(tmp_path):
    touch(tmp_path, *(f"{field}/{eid}_{field}_2_0.zip" for field in (20208, 20209, 20210) for eid in (7, 8)))
    touch(tmp_path, "long/9_20208_2_0.zip", "short/9_20209_2_0.zip")
    for inputs, names in [("", ["7_2", "8_2", "9_2"]), ("20209", ["7_2", "8_2"]), ("short,long", ["9_2"])]:
        locations = find_studies([tmp_path / name for name in inputs.split(",")])
        assert [location.name for location in locations] == names
        assert all([path.name[2:7] for path in location.paths] == ["20208", "20209"] for location in locations)


def test_biobanks_folders_on_its_research_platform(tmp_path):
    fields = {"Long axis": 20208, "Short axis": 20209, "Tagging": 20211}
    touch(tmp_path, *(f"{title}/{n}/{n}00001_{field}_2_0.zip" for title, field in fields.items() for n in (10, 11)))
    first, second = find_studies([tmp_path])
    assert (first.name, second.name) == ("1000001_2", "1100001_2")
    assert [find_studies([path]) for path in first.paths] == [[first]] * 2


def test_every_folder_of_a_large_cohort_is_looked_at(tmp_path):
    touch(
        tmp_path,
        *(f"p{n:03}/{part}/{name}.nii" for n in range(120) for part, name in (("images", "sa"), ("labels", "lv_sa"))),
    )
    touch(tmp_path, "q/x/sa.nii", "q/y/sa.nii")
    assert found(tmp_path) == [*(f"p{n:03}" for n in range(120)), "q_x", "q_y"]


@pytest.mark.parametrize(("link", "target"), [("latest", "."), ("latest", "b"), ("a/cohort", ".."), ("a/up", "../..")])
def test_a_link_back_adds_no_study_and_no_file(link, target, tmp_path):
    cohort = touch(tmp_path / "cohort", "a/sa.nii", "b/sa.nii")
    (cohort / link).symlink_to(target)
    (cohort / "c").symlink_to(touch(tmp_path / "elsewhere", "sa.nii"))
    assert found(cohort) == ["a", "b", "c"]
    assert [len(list_files(location)) for location in find_studies([cohort])] == [1] * 3


@pytest.mark.parametrize(
    ("files", "subjects"),
    [
        (
            [f"acdc{n}_{phase}{label}" for n in (5, 10) for phase in ("ED", "ES") for label in ("", "_label")],
            ["acdc10", "acdc5"],
        ),
        (["A0S9_sa", "A0S9_sa_gt", "B3D0_sa"], ["A0S9", "B3D0"]),
        (["imagesTr/c1_0000", "imagesTr/c2_0000", "labelsTr/c1", "labelsTr/c2"], ["c1", "c2"]),
        (["cine", "drawn"], ["in"]),
    ],
)
def test_stacks_side_by_side_are_studies(simulated, files, subjects, tmp_path):
    pixels, affine = as_volume(simulated.study.of_view("sa"))
    for name in files:
        write_nifti(tmp_path / "in" / f"{name}.nii", pixels[::8, ::8, :, 0], affine)
    locations = find_studies([tmp_path / "in"])
    assert [location.name for location in locations] == subjects
    assert sum(len(list_files(location)) for location in locations) == len(files)


def test_stray_stacks_do_not_hide_a_cohort(simulated, tmp_path):
    for name in ("atlas1", "atlas2", "a/sa", "b/sa"):
        write_nifti(tmp_path / f"{name}.nii", *as_volume(simulated.study.of_view("sa"), labels=True))
    assert found(tmp_path) == ["a", "b"]


def test_series_that_an_anonymiser_gave_patients_of_their_own_are_one_study(series, tmp_path):
    write_dicom([image for n, images in enumerate(series) for image in changed(images, PatientID=f"P{n}")], tmp_path)
    assert found(tmp_path) == [tmp_path.name]


def write_exam(series, folder, patient, visit):
    images = changed(flat(series), PatientID=patient, StudyInstanceUID=f"2.25.{visit}")
    return write_dicom(images, folder, lambda n, _: f"IM{n}")


def test_a_follow_up_visit_is_found_and_renames_nothing(series, tmp_path):
    for n in range(5):
        write_exam(series, tmp_path / f"p{n}" / "2019", f"P{n}", n)
    before = found(tmp_path)
    write_exam(series, tmp_path / "p3" / "2022", "P3", 9)
    assert before == [f"p{n}_2019" for n in range(5)]
    assert found(tmp_path) == sorted([*before, "p3_2022"])


def test_the_levels_of_an_export_are_no_part_of_its_name(series, tmp_path):
    for n in range(2):
        write_exam(series, tmp_path / f"p{n}" / "DICOM" / "ST1", f"P{n}", n)
    assert found(tmp_path) == ["p0", "p1"]
    assert found(write_exam(series, tmp_path / "one" / "scans" / "20240704", "P", 1).parents[1]) == ["one"]


@pytest.mark.parametrize("stray", ["template.nii.gz", "IM0"])
def test_a_stray_file_does_not_make_one_study_of_a_cohort(simulated, series, stray, tmp_path):
    for n in range(2):
        write_exam(series, tmp_path / f"p{n}", "anonymous", n)
    if stray == "IM0":
        write_dicom(new_series(series[0][:1], 20), tmp_path, lambda *_: stray)
    else:
        write_nifti(tmp_path / stray, *as_volume(simulated.study.of_view("sa")))
    assert found(tmp_path) == ["p0", "p1"]


def test_two_patients_are_named_by_their_folders(series, tmp_path):
    write_exam(series, tmp_path, "P0", 0)
    write_exam([new_series(images, 20 + n) for n, images in enumerate(series)], tmp_path / "other", "P1", 1)
    with pytest.raises(StudyError, match=r"more than one patient \(from series 1 and from series 20\)"):
        read_study(*find_studies([tmp_path]))


@pytest.mark.parametrize(
    ("pattern", "subjects"), [("{subject}_{view}", ["sub-01", "sub-02"]), ("{view}_{subject}", ["001", "002"])]
)
def test_subjects_side_by_side_are_studies(simulated, pattern, subjects, tmp_path):
    for subject in subjects:
        for view, name in {"sa": "sa", "4ch": "la_4ch"}.items():
            path = tmp_path / f"{pattern.format(subject=subject, view=name)}.nii.gz"
            write_nifti(path, *as_volume(simulated.study.of_view(view)))
    write_nifti(tmp_path / f"{subjects[0]}_scar.nii.gz", *as_volume(simulated.study.of_view("sa"), labels=True))
    studies = [read_study(location) for location in find_studies([tmp_path])]
    assert [(study.name, len(study.label_files)) for study in studies] == list(zip(subjects, (1, 0), strict=True))
    assert all(
        len(study.planes) == 7 and all(study.name in plane.source for plane in study.planes) for study in studies
    )


def test_numbered_slices_are_no_subjects(simulated, tmp_path):
    for plane in simulated.study.planes:
        write_nifti(tmp_path / f"{plane.view}_{plane.index}.nii", *as_volume([plane]))
    assert found(tmp_path) == [tmp_path.name]


def test_a_dicom_study_is_one_however_it_is_divided(series, tmp_path):
    changed(series[0], PatientID="a stray")
    write_dicom(flat(series), tmp_path / "by_series")
    write_dicom(flat(series), tmp_path / "by_view", lambda n, _: f"{'stack' if n < 30 else 'long'}/{n}")
    write_dicom(flat(series), tmp_path / "by_frame", lambda n, _: f"{n % 5}/{n}")
    write_dicom(flat(series), tmp_path / "with_reports" / "scan")
    touch(tmp_path, "with_reports/reports/letter.pdf", "by_series/labels/lv_sa.nii.gz", "by_series/converted/sa.nii")
    for study in tmp_path.iterdir():
        assert found(study) == [study.name]


@pytest.mark.parametrize("attributes", [{}, {"PatientID": "another"}, {"StudyInstanceUID": "2.25.99"}])
@pytest.mark.parametrize("count", [6, 9])
def test_dicom_studies_are_several_even_if_they_are_copies(series, attributes, count, tmp_path):
    write_dicom(flat(series), tmp_path / "a")
    zipped(write_dicom(changed(flat(series[:count]), **attributes), tmp_path / ".b"), tmp_path / "b.zip")
    assert found(tmp_path) == ["a", "b"]


def test_empty_and_missing_studies_fail_only_when_read(series, tmp_path):
    write_dicom(flat(series), tmp_path / "good")
    (tmp_path / "empty").mkdir()
    empty, good, missing = find_studies([tmp_path, tmp_path / "missing"])
    assert len(read_study(good).planes) == 9
    with pytest.raises(StudyError, match="empty holds no DICOM"):
        read_study(empty)
    with pytest.raises(StudyError, match="missing does not exist"):
        read_study(missing)


def test_loose_files_are_studies_unless_they_are_the_parts_of_one(simulated, tmp_path):
    stack = write_nifti(tmp_path / "loose" / "x.nii.gz", *as_volume(simulated.study.of_view("sa")))
    for name in ("sa_002.nii.gz", "x_label.nii.gz"):
        shutil.copy(stack, stack.with_name(name))
    for n, plane in enumerate(simulated.study.planes):
        write_nifti(tmp_path / "slices" / f"{n}.nii", *as_volume([plane]))
    locations = find_studies([tmp_path / "loose", tmp_path / "slices"], loose_files=True)
    assert [location.name for location in locations] == ["sa_002", "x", "slices"]
    assert {plane.view for plane in read_study(locations[0], only_view="2ch").planes} == {"2ch"}


@given(st.lists(st.lists(st.text("aA.:? é", min_size=1, max_size=2), min_size=3, max_size=3), min_size=1, max_size=8))
def test_names_are_unique_safe_and_independent_of_order(tmp_path_factory, parts):
    paths = [tmp_path_factory.getbasetemp().joinpath("absent", *(f"x{part}" for part in path)) for path in parts]
    locations = find_studies(paths)
    assert len({location.name.lower() for location in locations}) == len(set(paths))
    assert not any(set(location.name) & set(":?") or location.name[-1] in ". " for location in locations)
    assert set(find_studies(paths[::-1])) == set(locations)


def test_no_study_takes_the_name_of_the_summary(tmp_path):
    assert found(touch(tmp_path, "summary.csv/sa.nii") / "summary.csv") == ["summary_csv_"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("gone\nstudies/a, b\n\n# a comment\nstudies/Müller\n", "utf-8"),
        ("gone\r\nstudies\\a, b\\\r\nstudies\\Müller", "utf-16"),
        ('"gone"\r\n"studies/a, b"\r\n"studies/Müller"\r\n', "utf-8-sig"),
        ("Our cohort;\r\nid;Path\r\n1;gone\r\n2;studies/a, b\r\n;\r\n3;studies/Müller\r\n", "cp1252"),
        ('study,age\ngone,1\n"studies/a, b",2\n studies/Müller ,3\n', "utf-8"),
    ],
)
def test_a_list_is_read_as_windows_and_spreadsheets_save_it(text, encoding, tmp_path):
    touch(tmp_path, "studies/a, b/sa.nii", "studies/Müller/sa.nii")
    (tmp_path / "list.csv").write_bytes(text.encode(encoding))
    assert found(tmp_path / "list.csv") == ["gone", "a, b", "Müller"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (",path\n1,3\n2,4\n", ["3", "4"]),
        ("study;Folder\n1;3\n2;4\n", ["3", "4"]),
        ("1\n2\n", ["1", "2"]),
        ("3,61\n4,57\n", ["3", "4"]),
        ("1,3\n2,4\n", None),
        ("1,gone\n2,lost\n", None),
        ("path,folder\n1,3\n2,4\n", None),
    ],
)
def test_a_heading_decides_and_row_numbers_are_no_paths(text, expected, tmp_path):
    touch(tmp_path, *(f"{n}/sa.nii" for n in range(1, 5)))
    (tmp_path / "list.csv").write_text(text)
    if expected:
        assert found(tmp_path / "list.csv") == expected
    else:
        with pytest.raises(MocoError, match="give that one the heading path"):
            found(tmp_path / "list.csv")


def test_a_long_list_is_read_without_holding_its_table(tmp_path):
    touch(tmp_path, "a/sa.nii")
    size = (tmp_path / "list.csv").write_text("path,notes\n" + ("a" + ",xy" * 3 + "," + "z" * 200 + "\n") * 10_000)
    tracemalloc.start()
    names, (_, peak) = found(tmp_path / "list.csv"), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert names == ["a"]
    assert peak < 8 * size


@pytest.mark.parametrize("content", [b"", b"nowhere\n", bytes(range(256))])
def test_a_list_of_nothing_is_refused(content, tmp_path):
    (tmp_path / "list.txt").write_bytes(content)
    with pytest.raises(MocoError, match=r"list\.txt"):
        find_studies([tmp_path / "list.txt"])


def test_a_volume_saved_beside_dicom_does_not_bring_the_exports_folders_into_the_name(series, tmp_path):
    for n in range(2):
        write_exam(series, tmp_path / f"p{n}" / "DOE^JANE" / "1.2.840", f"P{n}", n)
    touch(tmp_path, "p1/DOE^JANE/1.2.840/Segmentation.nii.gz")
    assert found(tmp_path) == ["p0", "p1"]
