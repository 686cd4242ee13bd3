"""Every cloud in a folder, in a job that can be resumed."""

import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tqdm import tqdm

from relpu_pyg import io
from relpu_pyg._atomic import remove_abandoned
from relpu_pyg.inference.files import is_sweep, upsample_file
from relpu_pyg.inference.networks import Networks
from relpu_pyg.inference.pairing import pair_files
from relpu_pyg.inference.placement import default_tile_points
from relpu_pyg.inference.record import Record
from relpu_pyg.inference.request import Request
from relpu_pyg.inference.workers import MAX_FRAMES, Workers, side_by_side
from relpu_pyg.models import ReLPU

#: A larger file is no single sweep, and may take too much memory to have several under way.
FRAME_BYTES = 20_000_000
#: What a recipe says for tiles of the default size, so that a job resumes in another release or on another device.
RECORDED_TILE_POINTS = 32_768


@dataclass
class Report:
    """The inputs that were `done`, `skipped` because an earlier call had done them, and `failed`, with the cause.

    `left_out` has everything else under the input folder, with the reason why it is no input.
    """

    done: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    failed: dict[Path, str] = field(default_factory=dict)
    left_out: dict[Path, str] = field(default_factory=dict)


def upsample_folder(
    source: Path,
    target: Path,
    request: Request,
    networks: Networks,
    workers: Workers,
    *,
    suffix: str | None,
    layout: io.Layout | None,
    overwrite: bool,
    progress: bool,
) -> Report:
    """An output is skipped only if it, its input, the options and the weights are all as they were when it was made."""
    networks.check(request)
    outputs, left_out, unreadable = pair_files(source, target, suffix)
    report = Report(failed={path: f"{path}: {error.strerror}" for path, error in unreadable.items()}, left_out=left_out)
    target.mkdir(parents=True, exist_ok=True)
    for folder in {target, *(output.parent for output in outputs.values())}:
        remove_abandoned(folder)
    record, recipe = Record(target), _recipe(request, layout, networks.surface, networks.sweep)
    surface_recipe = _recipe(request, layout, networks.surface)

    def is_current(path: Path, output: Path) -> bool:
        if record.is_current(path, output, recipe):
            return True
        # What the surface model made when it was the only one is still right, unless the cloud is a sweep.
        return record.is_current(path, output, surface_recipe) and not is_sweep(path, request, networks, layout)

    def work(path: Path) -> None:
        output = outputs[path]
        try:
            if is_current(path, output):
                report.skipped.append(path)
                return
            if (output.exists() or output.is_symlink()) and not (overwrite or record.wrote(output)):
                raise io.FileError("no folder job wrote this file, or it has changed; --overwrite replaces it", output)
            output.parent.mkdir(parents=True, exist_ok=True)
            upsample_file(path, output, request, networks, workers, layout, progress)
            record.add(path, output, recipe)
            report.done.append(path)
        except (ValueError, OSError, ImportError, MemoryError) as error:
            names_input = isinstance(error, io.FileError) and error.path == path
            report.failed[path] = str(error) if names_input else f"{path}: {error}"

    pool = ThreadPoolExecutor(workers.files)
    try:
        steps = _frames_together(work, list(outputs), networks) if workers.files == 1 else pool.map(work, outputs)
        for _ in tqdm(steps, "files", len(outputs), leave=False, unit="file", disable=None if progress else True):
            pass
    except BaseException:
        workers.stop()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
    report.done.sort()
    report.skipped.sort()
    return report


def _frames_together(work: Callable[[Path], None], paths: list[Path], networks: Networks) -> Iterator[None]:
    """One file at a time, whose tiles share the cores. Once one is a sweep, the small files share them instead."""
    sweeps_before = networks.sweeps_done
    while paths and networks.sweeps_done == sweeps_before:
        yield from map(work, [paths.pop(0)])
    is_small = {path: path.is_file() and path.stat().st_size < FRAME_BYTES for path in paths}
    yield from side_by_side(work, [path for path in paths if is_small[path]], MAX_FRAMES)
    yield from map(work, [path for path in paths if not is_small[path]])


def _recipe(request: Request, layout: io.Layout | None, *models: ReLPU | None) -> str:
    """A digest of all that decides an output, but for its input. Stored records hold it, so it must not drift."""
    options = asdict(request)
    for later_option in ("interpolate", "sensor", "beams", "spacing", "density", "max_gap", "classes", "confidence"):
        if not options[later_option]:
            del options[later_option]
    device = next(next(filter(None, models)).parameters()).device
    if request.tile_points == default_tile_points(device):
        options["tile_points"] = RECORDED_TILE_POINTS
    if layout:
        options["columns"] = layout.names
    digest = hashlib.sha256()
    for model in filter(None, models):
        implied = model.backbone.unrecorded_options.items()
        network = {name: value for name, value in model.config.items() if (name, value) not in implied}
        digest.update(repr((options, network)).encode())
        for weight in model.state_dict().values():
            digest.update(weight.cpu().numpy().tobytes())
    return digest.hexdigest()
