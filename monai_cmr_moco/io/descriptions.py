"""What the words in a series' description, or in a file's name, say about its content."""

import re
from typing import Final

from monai_cmr_moco.core.views import View


def _any_word(*words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{'|'.join(words)})(?![a-z])")


_VIEW_WORDS: Final[dict[View, re.Pattern[str]]] = {
    "sa": _any_word("sax?", "short.?axis"),
    "2ch": _any_word("(?:2|two).?ch(?:amber)?", "2cv?", "vla"),
    "3ch": _any_word("(?:3|three).?ch(?:amber)?", "3cv?", "lvot"),
    "4ch": _any_word("(?:4|four).?ch(?:amber)?", "4cv?", "hla"),
}
_STRESS_WORDS: Final = _any_word("stress", "dobu?(?:tamine?)?", "adeno(?:sine?)?", "regadenoson", "exercise")
_REST_WORDS: Final = _any_word("rest(?:ing)?", "baseline", "pre", "before", "non?.?stress")
_RIGHT_VENTRICLE_WORDS: Final = _any_word("rvb?p?", "right.?ventric[a-z]*")
_LONG_AXIS_WORDS: Final = _any_word("lax?")

DERIVED: Final = "a derived series"
LOCALISER: Final = "a localiser"
FLOW: Final = "a flow series"
TAGGING: Final = "a tagging series"
LATE_ENHANCEMENT: Final = "late enhancement or another inversion-recovery series"
_KIND_WORDS: Final = {
    LOCALISER: _any_word("locali[sz]ers?", "scouts?", "survey", "loc"),
    FLOW: _any_word("q?flow", "venc", "phase.?contrast", "pc"),
    TAGGING: _any_word("tag(?:s|ged|ging)?", "c?spamm", "grid", "dense"),
    LATE_ENHANCEMENT: _any_word("lge", "psir", "mde", "(?:late|delayed).?(?:gad[a-z]*|enh[a-z]*)", "look.?locker"),
    DERIVED: _any_word("inline.?vf"),
    "a perfusion series": _any_word("perf(?:usion)?"),
    "a parametric map": _any_word("(?:sh)?molli", "t[12](?:star)?.?map(?:ping)?"),
}


def hinted_view(text: str) -> View | None:
    """The one view that a description or a file name mentions, which may well be wrong."""
    views = [view for view, words in _VIEW_WORDS.items() if words.search(text.lower())]
    return views[0] if len(views) == 1 else None


def other_kind(text: str) -> str | None:
    """What a description or a file name says that the series is, if that is not a plain cine."""
    return next((kind for kind, words in _KIND_WORDS.items() if words.search(text.lower())), None)


def mentions_stress(text: str) -> bool:
    """Whether a description or a file name speaks of stress, other than as in "pre-stress"."""
    return bool(_STRESS_WORDS.search(text.lower())) and not _REST_WORDS.search(text.lower())


def mentions_right_ventricle(text: str) -> bool:
    return bool(_RIGHT_VENTRICLE_WORDS.search(text.lower()))


def mentions_long_axis(text: str) -> bool:
    return bool(_LONG_AXIS_WORDS.search(text.lower()))
