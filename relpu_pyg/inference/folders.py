"""Every cloud in a folder, in a job that can be resumed."""

import hashlib
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tqdm import tqdm

from relpu_pyg import io
from relpu_pyg.inference.files import upsample_file
from relpu_pyg.inference.job import Request
from relpu_pyg.inference.workers import Workers

#: In the output folder: what each finished file was made from. Without it, files are only made again.
LEDGER, FORMAT_VERSION = ".relpu-done.jsonl", 1


@dataclass
class Report:
    """The inputs that were `done`, `skipped` because an earlier call had done them, and `failed`, with the cause."""

    done: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    failed: dict[Path, str] = field(default_factory=dict)


def upsample_folder(
    source: Path, target: Path, suffix: str | None, request: Request, workers: Workers, progress: bool
) -> Report:
    """An output is skipped only if it, its input, the options and the weights are all as they were when it was made."""
    pairs, report, ledger = _pair_files(source, target, suffix), Report(), target / LEDGER
    target.mkdir(parents=True, exist_ok=True)
    finished = set(ledger.read_text("utf-8").splitlines()) if ledger.exists() else set()
    recipe = hashlib.sha256(repr((asdict(request), workers.model.config)).encode())
    for weight in workers.model.state_dict().values():
        recipe.update(weight.cpu().numpy().tobytes())

    def entry(path: Path) -> str:
        stamps = [(stat.st_size, stat.st_mtime_ns) for stat in (path.stat(), pairs[path].stat())]
        name = pairs[path].relative_to(target).as_posix()
        return json.dumps(
            {"format_version": FORMAT_VERSION, "file": name, "stamps": stamps, "recipe": recipe.hexdigest()}
        )

    def work(path: Path) -> None:
        try:
            if pairs[path].exists() and entry(path) in finished:
                report.skipped.append(path)
                return
            pairs[path].parent.mkdir(parents=True, exist_ok=True)
            upsample_file(path, pairs[path], request, workers, progress)
            with ledger.open("a", encoding="utf-8") as file:
                file.write(f"\n{entry(path)}")  # The break comes first, in case the last line was cut short.
            report.done.append(path)
        except (ValueError, OSError, ImportError, MemoryError) as error:
            report.failed[path] = str(error) if str(path) in str(error) else f"{path}: {error}"

    pool = ThreadPoolExecutor(workers.files)
    try:
        steps = map(work, pairs) if workers.files == 1 else pool.map(work, pairs)
        for _ in tqdm(steps, "files", len(pairs), leave=False, unit="file", disable=None if progress else True):
            pass
    except BaseException:
        workers.stop()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
    return report


def _pair_files(source: Path, target: Path, suffix: str | None) -> dict[Path, Path]:
    """Each input's output: the same name in the same subfolder. Formats that are only read become PLY."""
    if not source.is_dir():
        raise NotADirectoryError(f"{source} is not a folder")
    if target.exists() and (not target.is_dir() or target.samefile(source)):
        raise ValueError(f"{target}: the output for a folder must be another folder")
    if suffix is not None and (suffix := f".{suffix.lstrip('.').lower()}") not in io.WRITABLE:
        raise ValueError(f"cannot write {suffix} files; use one of {' '.join(sorted(io.WRITABLE))}")
    inner = target.resolve().is_relative_to(source.resolve())
    paths = [
        path
        for path in sorted(source.rglob("*"))
        if path.suffix.lower() in io.READABLE
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(source).parts)
        and not (inner and path.resolve().is_relative_to(target.resolve()))
    ]
    if not paths:
        raise ValueError(f"{source} holds no point clouds ({' '.join(sorted(io.READABLE))})")
    endings = [suffix or (path.suffix if path.suffix.lower() in io.WRITABLE else ".ply") for path in paths]
    names = [path.with_suffix(ending) for path, ending in zip(paths, endings, strict=True)]
    uses = Counter(str(name).lower() for name in names)
    pairs = {
        path: target
        / (name if name == path or uses[str(name).lower()] == 1 else Path(f"{path}{name.suffix}")).relative_to(source)
        for path, name in zip(paths, names, strict=True)
    }
    taken = Counter(path.resolve() for path in (*{path.resolve() for path in pairs}, *pairs.values()))
    if clash := next((path for path in pairs.values() if taken[path.resolve()] > 1), None):
        raise ValueError(f"{clash} would be written over an input or another output; choose another output folder")
    if inner and not (target / LEDGER).exists() and any(path.exists() for path in pairs.values()):
        raise ValueError(f"{target} is inside {source} and has clouds of the same names; choose another output folder")
    return pairs
