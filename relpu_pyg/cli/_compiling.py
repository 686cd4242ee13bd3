"""Explaining the pause of a first run."""

import sys
from contextlib import AbstractContextManager
from typing import Any

from numba.core import event


class _Notice(event.Listener):
    said = False

    def on_start(self, _: Any) -> None:
        if not self.said:
            self.said = True
            print("relpu: compiling kernels for this machine; later runs start faster", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


def announce_compiling() -> AbstractContextManager[None]:
    """Within the block, the first kernel that is not in numba's cache prints one line."""
    return event.install_listener("numba:compile", _Notice())
