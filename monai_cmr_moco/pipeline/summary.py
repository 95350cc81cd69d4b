"""A study's row of ``summary.csv``."""

from typing import Final, Literal, TypedDict, cast

Status = Literal["ok", "review", "failed"]


class Summary(TypedDict):
    """A figure is None where it was not computed. No time is among them, so equal runs give equal tables."""

    study: str
    status: Status
    message: str
    mcd_before_mm: float | None
    mcd_after_mm: float | None
    mcd_written_mm: float | None
    ssm_dice_before: float | None
    ssm_dice_after: float | None
    ssm_volume_before_ml: float | None
    ssm_volume_ml: float | None
    ssm_mass_before_g: float | None
    ssm_mass_g: float | None
    shift_mean_mm: float | None
    shift_max_mm: float | None
    planes: int | None
    planes_aligned: int | None
    method: str | None
    cause: str | None
    ed_frame: int | None
    es_frame: int | None
    edv_ml: float | None
    esv_ml: float | None
    sv_ml: float | None
    ef_percent: float | None
    mass_g: float | None
    gls_percent: float | None
    gcs_percent: float | None
    rv_edv_ml: float | None
    rv_esv_ml: float | None
    rv_ef_percent: float | None
    slices_edv_ml: float | None
    slices_esv_ml: float | None
    slices_ef_percent: float | None
    slices_mass_g: float | None
    mass_sd_percent: float | None
    surface_distance_mm: float | None
    notices: str | None
    version: str | None
    result: str | None
    decision: str | None
    decision_note: str | None


COLUMNS: Final = tuple(Summary.__annotations__)


def summary_row(study: str, status: Status, message: str, **values: object) -> Summary:
    """A row with every column, empty but for ``values``."""
    return cast(Summary, dict.fromkeys(COLUMNS) | {"study": study, "status": status, "message": message} | values)
