"""Settings that hold for the whole process, which several threads may need at once."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ContextDecorator, ExitStack
from threading import Lock


class SharedSetting(ContextDecorator):
    """Of blocks that overlap, the first enters ``setting`` and the last leaves it.

    Otherwise a later block would take the earlier one's setting for the caller's, and restore that.
    """

    def __init__(self, setting: Callable[[], AbstractContextManager]) -> None:
        self._setting, self._entered, self._lock, self._blocks = setting, ExitStack(), Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._blocks:
                self._entered.enter_context(self._setting())
            self._blocks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._blocks -= 1
            if not self._blocks:
                self._entered.close()
