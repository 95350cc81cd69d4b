"""The contours as the solver takes them: with the border before the plane, so that each wall's points lie together."""

from torch import Tensor

from monai_cmr_moco.alignment.contours import Contours


class Samples:
    """The attributes are those of ``contours``, but start with (S, frames, 2, P, K), and masks are 0 or 1."""

    def __init__(self, contours: Contours) -> None:
        self.long_axis = contours.long_axis
        self.points, self.spokes = _by_border(contours.points), _by_border(contours.spokes)
        self.on_myocardium = _by_border(contours.on_myocardium).double()
        self.on_valve = _by_border(contours.on_valve).double()


def _by_border(values: Tensor) -> Tensor:
    return values.transpose(2, 3).contiguous()
