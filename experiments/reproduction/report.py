"""A whole reproduction, and its folder."""

import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

import yaml

from relpu_pyg._atomic import atomic_path
from reproduction.figures import figures
from reproduction.plan import Plan
from reproduction.results import Results
from reproduction.runs import trained
from reproduction.tables import tables


def reproduce(plan: Plan, only: Literal["training", "tables", "figures"] | None = None) -> Path:
    """Write `plan.yaml`, `tables.md` and `figures/` to the folder `plan.out`, training and scoring what is missing."""
    needed = ["train"] if only == "training" else ["train", "test"]
    absent: dict[str, Any] = {key: "generated" for key in needed if getattr(plan, key) == "pu1k"}
    if absent and not (home := Path(plan.root) / "PU1K").exists():
        print(f"There is no PU1K in {home}, so generated shapes stand in. See datasets/PU1K.md.", file=sys.stderr)
        plan = replace(plan, **absent)
    if only == "training":
        for run in plan.runs():
            print(f"{run.label}, seed {run.seed}: {trained(plan, run)}", flush=True)
        return Path(plan.out)
    if not plan.backbones or not plan.punets:
        raise ValueError("the tables and figures need one network or more in each of backbones and punets")
    results, out = Results(plan), Path(plan.out)
    if only != "figures":
        sections = list(tables(results))
        for name, text in ("tables.md", "\n\n".join(sections) + "\n"), ("plan.yaml", yaml.safe_dump(asdict(plan))):
            with atomic_path(out / name) as scratch:
                scratch.write_text(text, "utf-8")
    if only != "tables":
        if results.scan is None:
            print("There is no ScanObjectNN and no --scan, so the figure of a real scan is left out.", file=sys.stderr)
        for name, figure in figures(results):
            with atomic_path(out / "figures" / f"{name}.png") as scratch:
                figure.savefig(scratch)
    return out
