"""The columns of a table, as the user states them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from relpu_pyg.io import _names
from relpu_pyg.io._columns import SKIP


@dataclass(frozen=True)
class Layout:
    """A name for each column of text, `.bin` or a plain array. `_` skips one.

    A layout that is `shared` by several files, such as an input and its output, yields to a file that plainly has
    another: one of just three columns, one whose header puts x, y and z elsewhere, or a KITTI or nuScenes sweep.
    """

    names: tuple[str, ...]
    shared: bool = False

    def __post_init__(self) -> None:
        read = [name for name in self.names if name != SKIP]
        if not all(read) or len(set(read)) < len(read):
            raise ValueError(f"--columns {self} has an empty or a repeated name; write {SKIP} to skip a column")
        if not _names.axis_places(read):
            raise ValueError(f"--columns {self} must name x, y and z")

    def __str__(self) -> str:
        return ",".join(self.names)

    def applies(self, width: int, header: Sequence[str] = ()) -> bool:
        """Whether to read a table of `width` columns, under the file's own `header` if it has one, by this layout."""
        if not self.shared:
            return True
        if places := _names.axis_places(header):
            return width == len(self.names) and places == _names.axis_places(self.names)
        return width > 3 or len(self.names) == 3


#: `"x,y,z,_,intensity"`, or those names one by one.
Columns = str | Sequence[str] | Layout | None


def as_layout(columns: Columns) -> Layout | None:
    """The checked form of a `columns` argument."""
    if columns is None or isinstance(columns, Layout):
        return columns
    names = columns.split(",") if isinstance(columns, str) else columns
    return Layout(tuple(name.strip() for name in names))


def shared_layout(columns: Columns) -> Layout | None:
    """The layout for one of several files that are read with the same `columns`."""
    layout = as_layout(columns)
    return layout and replace(layout, shared=True)
