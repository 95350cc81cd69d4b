"""What the user should know about a result. Every interface shows the same list."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Severity = Literal["note", "review"]


@dataclass(frozen=True)
class Notice:
    """One fact about a study.

    Attributes:
        severity: ``review`` if the result should not be trusted without a look, or else ``note``.
        code: A fixed name for the kind of notice, such as ``views_disagree``, by which a cohort's are counted.
        reason: A clause for the user, such as ``"the views disagree on the ventricle"``. It holds no identifier.
        planes: The positions, among the study's planes, of those concerned. Empty for the whole study.
    """

    severity: Severity
    code: str
    reason: str
    planes: tuple[int, ...] = ()

    @property
    def needs_review(self) -> bool:
        return self.severity == "review"

    def describe(self, names: Sequence[str]) -> str:
        """The reason with its planes, given the ``names`` of all the study's planes."""
        concerned = ", ".join(names[position] for position in self.planes)
        return f"{self.reason} ({concerned})" if concerned else self.reason


def in_order(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    """Each notice once, with the reasons for a review first."""
    return tuple(sorted(dict.fromkeys(notices), key=lambda notice: not notice.needs_review))
