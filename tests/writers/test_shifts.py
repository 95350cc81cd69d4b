import csv
from dataclasses import replace

import numpy as np
import pytest
import torch

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.io.table import write_table
from monai_cmr_moco.io.writers import read_shifts, write_shifts


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def table(simulated, tmp_path):
    write_shifts(simulated.aligned(), tmp_path / "shifts.csv")
    return tmp_path / "shifts.csv"


def test_a_row_states_shift_status_and_uncertainty(simulated, table):
    aligned = simulated.aligned(frames=(0, 2))
    covariances = torch.tensor([[2.5, 1.5, 0], [1.5, 2.5, 0], [0, 0, 0.25]]).repeat(9, 1, 1)
    covariances[0] = torch.nan
    correction = replace(aligned.correction, covariances=covariances, statuses=("no_ventricle", *["aligned"] * 8))
    write_shifts(replace(aligned, correction=correction), table)

    assert table.read_text().startswith("view,slice,shift_r_mm,shift_a_mm,shift_s_mm,")
    first, *_, last = rows_of(table)
    assert (first["status"], first["cov_rr"], first["standard_error_mm"]) == ("no_ventricle", "", "")
    assert (last["view"], last["slice"], last["frame"], last["standard_error_mm"]) == ("4ch", "0", "0 2", "2.0")
    assert [float(last[f"cov_{axes}"]) for axes in ("rr", "ra", "rs", "aa", "as", "ss")] == [2.5, 1.5, 0, 2.5, 0, 0.25]
    np.testing.assert_allclose([float(last[f"shift_{axis}_mm"]) for axis in "ras"], simulated.shifts[-1], atol=1e-6)


def by_cell(text, change, separator=","):
    return "\r\n".join(separator.join(change(line.split(","))) for line in text.splitlines())


SAVED_AS = {
    "it was": lambda text: text.encode(),
    "with a byte order mark": lambda text: text.encode("utf-8-sig"),
    "in Germany": lambda text: by_cell(text, list, ";").replace(".", ",").replace("nii", "ü").encode("cp1252"),
    "with tabs": lambda text: by_cell(text, list, "\t").encode(),
    "with quoted commas": lambda text: by_cell(text, lambda row: [f'"{x.replace(".", ",")}"' for x in row]).encode(),
    "with columns moved": lambda text: by_cell(text, lambda row: ["note", *row[::-1], ""]).encode(),
    "sorted, titled and padded": lambda text: "\n".join(["Study 1,,", *sorted(text.split())[::-1], ",,,", ""]).encode(),
}


@pytest.mark.parametrize("saved", SAVED_AS)
def test_a_table_reads_back_after_a_spreadsheet(simulated, table, saved):
    table.write_bytes(SAVED_AS[saved](table.read_text()))
    for row, plane, shift in zip(read_shifts(table), simulated.study.planes, simulated.shifts, strict=True):
        assert (row.view, row.index, row.shape, row.frame_count) == (plane.view, plane.index, plane.shape, 3)
        np.testing.assert_allclose(row.shift, shift, atol=1e-6)
        np.testing.assert_allclose(row.affine[:, [0, 1, 3]], plane.affine[:, [0, 1, 3]], atol=1e-6)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("format_version", "2", "line 3: format_version is 2"),
        ("shift_a_mm", "", "line 3: shift_a_mm is ''"),
        ("shift_a_mm", "nan", "line 3: shift_a_mm is 'nan'"),
        ("shift_a_mm", "1.234.567", "line 3: shift_a_mm is '1.234.567'"),
        ("shift_a_mm", "123456", "decimal marks"),
        ("view", "5ch", "view is '5ch'"),
        ("slice", "0", "sa slice 0 is listed twice"),
        ("step_x_r_mm", "17", "normal does not fit"),
    ],
)
def test_a_damaged_table_is_refused(table, column, value, message):
    rows = rows_of(table)
    rows[1][column] = value
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    with pytest.raises(MocoError, match=message):
        read_shifts(table)


def test_other_tables_are_refused(table):
    table.write_text("study,status\none,ok\n")
    with pytest.raises(MocoError, match="no column shift_r_mm"):
        read_shifts(table)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    texts = ["=1+1", "+1", "-x", "@SUM(A1)", " =1", 'a,"b"\nü']
    write_table(tmp_path / "t.csv", ["text", "number", "none"], [{"text": text, "number": -1.5} for text in texts])
    rows = rows_of(tmp_path / "t.csv")
    assert [row["text"] for row in rows] == [*(f"'{text}" for text in texts[:-1]), texts[-1]]
    assert {(row["number"], row["none"]) for row in rows} == {("-1.5", "")}
