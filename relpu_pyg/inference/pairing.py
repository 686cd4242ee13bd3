"""Which files a folder job reads, and what it calls their outputs."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from relpu_pyg import io
from relpu_pyg._atomic import PREFIX
from relpu_pyg.inference import record
from relpu_pyg.inference.record import Record


class Pairing(NamedTuple):
    outputs: dict[Path, Path]  # for each input
    left_out: dict[Path, str]  # with the reason
    unreadable: dict[Path, OSError]  # folders


def pair_files(source: Path, target: Path, suffix: str | None) -> Pairing:
    """Each input's output has the same name in the same subfolder."""
    if not source.is_dir():
        raise NotADirectoryError(f"{source} is not a folder")
    if target.exists() and (not target.is_dir() or target.samefile(source)):
        raise ValueError(f"{target}: the output for a folder must be another folder")
    if suffix is not None and (suffix := f".{suffix.lstrip('.').lower()}") not in io.WRITABLE:
        raise ValueError(f"cannot write {suffix} files; use one of {' '.join(sorted(io.WRITABLE))}")
    listing = io.list_files(source, io.READABLE)
    inputs, left_out = _choose_inputs(listing, source, target)
    if not inputs:
        raise ValueError(f"{source} holds no point clouds ({' '.join(sorted(io.READABLE))}) to upsample")
    outputs = {path: target / name.relative_to(source) for path, name in _output_names(inputs, suffix).items()}
    taken = Counter(path.resolve() for path in (*{path.resolve() for path in inputs}, *outputs.values()))
    if clash := next((path for path in outputs.values() if taken[path.resolve()] > 1), None):
        raise ValueError(f"{clash} would be written over an input or another output; choose another output folder")
    return Pairing(outputs, left_out, listing.unreadable)


def _choose_inputs(listing: io.Listing, source: Path, target: Path) -> tuple[list[Path], dict[Path, str]]:
    """The inputs, and why everything else is none. A record in `source` itself counts for nothing: it was asked for."""
    left_out = {path: "hidden" for path in listing.hidden if not path.name.startswith(PREFIX)}
    left_out |= dict.fromkeys(listing.other, "not in a point cloud format that is read")
    left_out |= dict.fromkeys(listing.repeated, "linked to a folder that is searched already, or that holds the input")
    recorded = [path.parent for path in listing.hidden if path.name == record.NAME and path.parent != source]
    earlier_outputs = set().union(*(Record(folder).outputs() for folder in recorded))
    own_outputs, real_target = Record(target).outputs(), target.resolve()
    target_holds_source = source.resolve().is_relative_to(real_target)
    inputs = []
    for path in listing.files:
        real = path.resolve()
        if real in own_outputs and not target_holds_source:
            continue  # This job's own output, met again on resuming.
        if real in own_outputs or real in earlier_outputs:
            left_out[path] = "written by an earlier job"
        elif real.is_relative_to(real_target) and not target_holds_source:
            left_out[path] = "in the output folder"
        else:
            inputs.append(path)
    return inputs, left_out


def _output_names(inputs: list[Path], suffix: str | None) -> dict[Path, Path]:
    """Where two inputs would get one name, the one that is converted keeps its own suffix too: `a.xyz.ply`."""
    names = {path: io.writable_name(path, suffix) for path in inputs}
    uses = Counter(str(name).lower() for name in names.values())
    for path, name in names.items():
        if name != path and uses[str(name).lower()] > 1:
            names[path] = Path(f"{path}{name.suffix}")
    return names
