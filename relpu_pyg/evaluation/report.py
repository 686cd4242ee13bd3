"""Scores as a table for people, and as JSON and CSV for programs."""

import csv
import io
import json
import math
from collections.abc import Mapping

from relpu_pyg.evaluation.scores import Scores

FORMAT_VERSION = 1
CONVENTIONS = {
    "cd": "PU-GCN evaluator: each cloud alone in the unit ball, squared distances, the two directions' means added",
    "hd": "PU-GCN evaluator: as cd, with the two directions' maxima added",
    "cd_raw": "as cd, in the files' own frame and units",
    "chamfer": "textbook: plain distances in the files' units, the two directions' means averaged",
    "hausdorff": "textbook: the largest plain distance in either direction",
    "fscore": "harmonic mean of precision and recall within threshold x the ground truth's radius",
    "spacing_cv": "standard deviation over mean of the nearest-neighbour distance: 0 is a lattice, 0.52 is random",
    "p2f": "mean exact distance to the mesh, in its units; the summary pools all points",
    "p2f_std": "population standard deviation of that distance; the summary pools all points",
    "uniformity": "PU-GAN's, in mesh units, over 1,000 geodesic disks of the given percentage of the area",
    "nuc": "PU-Net's: standard deviation of a geodesic disk's count over its expected count; the summary pools disks",
    "density": "the mean of that ratio",
    "missed": "mean distance from a withheld point to the nearest output point",
    "missed_p95": "the 95th percentile of that distance",
    "off_surface": "mean distance from an output point to the local plane at the nearest withheld point",
    "invented": "from a sixteenth of the scan, times 4: percentage of the output over 0.5 local spacings from the rest",
    "holes": "in the same test, percentage of the rest that is over 0.75 local spacings from the output",
    "stray": "mean distance from an output point to the nearest return of the whole sweep",
    "phantom": "percentage of the output that lies 2% of the median range in front of the 24 returns around it",
}
_TIMES_1000 = {"cd", "hd", "cd_raw", "chamfer", "hausdorff", "p2f", "p2f_std", "uniformity"}


def to_table(rows: Mapping[str, Scores], mean: Scores | None = None) -> str:
    """Aligned text, with errors times 1,000 as in the papers, and a line that defines each metric."""
    named = _with_mean(rows, mean)
    keys = [key for key in named[0][1] if _family(key) != "density"]
    blocks = []
    for disks in False, True:
        if chosen := [key for key in keys if (_family(key) != key) == disks]:
            heads = [key.replace("uniformity", "uni") for key in chosen]
            cells = [["", *heads], *([name, *(_cell(key, row[key]) for key in chosen)] for name, row in named)]
            first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
            lines = ("  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in cells)
            blocks.append("\n".join(lines))
    notes = (f"{key}{' x 1,000' * (key in _TIMES_1000)}: {text}" for key, text in _conventions(keys).items())
    return "\n\n".join([*blocks, "\n".join(notes)])


def to_json(rows: Mapping[str, Scores], mean: Scores | None = None, group: str = "shapes", **settings: object) -> str:
    """Unscaled values under `group` and `mean`, beside `convention` and the settings. NaN becomes null."""
    report = {"format_version": FORMAT_VERSION, **settings, "convention": _conventions([*next(iter(rows.values()))])}
    if mean is not None:
        report["mean"] = _without_nan(mean)
    report[group] = {name: _without_nan(row) for name, row in rows.items()}
    return json.dumps(report, indent=2)


def to_csv(rows: Mapping[str, Scores], mean: Scores | None = None) -> str:
    """Unscaled values, with the summary in the last row. NaN becomes an empty cell."""
    named = _with_mean(rows, mean)
    convention = "unscaled" + "; cd and hd as in the PU-GCN evaluator" * ("cd" in named[0][1])
    text = io.StringIO()
    writer = csv.DictWriter(text, ["name", *named[0][1], "convention"], lineterminator="\n")
    writer.writeheader()
    for name, row in named:
        guard = "'" if name.lstrip().startswith(("=", "+", "-", "@")) else ""  # or a spreadsheet runs it as a formula
        writer.writerow({"name": guard + name, **_without_nan(row), "convention": convention})
    return text.getvalue().removesuffix("\n")


def _with_mean(rows: Mapping[str, Scores], mean: Scores | None) -> list[tuple[str, Scores]]:
    return [*rows.items(), *([] if mean is None else [("mean", mean)])]


def _family(key: str) -> str:
    """`nuc_0.4` is of the family `nuc`."""
    return key.rpartition("_")[0] if "." in key else key


def _conventions(keys: list[str]) -> dict[str, str]:
    return {family: CONVENTIONS[family] for family in map(_family, keys) if family in CONVENTIONS}


def _without_nan(row: Scores) -> dict[str, float | None]:
    return {key: value if math.isfinite(value) else None for key, value in row.items()}


def _cell(key: str, value: float) -> str:
    if key == "points":
        return f"{value:.0f}"
    value *= 1000 if _family(key) in _TIMES_1000 else 1
    return "-" if math.isnan(value) else f"{value:.2e}" if 0 < value < 0.005 else f"{value:.{3 + (value < 0.1)}f}"
