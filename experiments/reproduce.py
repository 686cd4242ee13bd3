"""Train what is missing, and write the tables and figures of the ReLPU and PU-Net papers.

Any key of the budget file can be overridden, as in `--train my_meshes`. The same command resumes a killed run.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from jsonargparse import ArgumentParser

from reproduction import Plan, reproduce

BUDGETS = Path(__file__).with_name("budgets")
HELP = "a YAML file: a path, or cpu.yaml (the default), shipped.yaml, paper.yaml or smoke.yaml from experiments/budgets"


def main(argv: Sequence[str] | None = None) -> None:
    first = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    first.add_argument("--cfg", type=Path, default=BUDGETS / "cpu.yaml")
    known, overrides = first.parse_known_args(argv)
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--cfg", action="config", help=HELP)
    parser.add_argument("--only", choices=["training", "tables", "figures"], help="leave out the rest")
    parser.add_class_arguments(Plan)
    try:
        args = parser.parse_args([f"--cfg={known.cfg if known.cfg.is_file() else BUDGETS / known.cfg}", *overrides])
        plan = Plan(
            **{key: value for key, value in vars(parser.instantiate(args)).items() if key in Plan.__annotations__}
        )
        print(f"The results are in {reproduce(plan, args.only)}")
    except (ValueError, OSError, ImportError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
