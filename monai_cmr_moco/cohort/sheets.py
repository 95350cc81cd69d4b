"""Finding studies again in tables that have been through a spreadsheet."""

from collections import defaultdict
from collections.abc import Iterable
from unicodedata import normalize


class StudyNames:
    """Matches the names in a table's cells to studies, though a spreadsheet drops the zeros of ``007``.

    Examples:
        >>> names = StudyNames(["007", "=a", "01", "001"])
        >>> [names.find(cell) for cell in ("7", "'=a", "01", "1")]
        ['007', '=a', '01', None]
    """

    def __init__(self, studies: Iterable[str]) -> None:
        self._studies = set(studies)
        self._by_loose_name = defaultdict(list)
        for study in self._studies:
            self._by_loose_name[_loose(study)].append(study)

    def find(self, cell: str) -> str | None:
        """The one study that ``cell`` can mean, if there is just one."""
        if cell in self._studies:
            return cell
        found = self._by_loose_name.get(_loose(cell), [])
        return found[0] if len(found) == 1 else None


def _loose(name: str) -> str:
    name = normalize("NFKC", name).strip().removeprefix("'").casefold()
    return name.lstrip("0") if name.isdecimal() else name
