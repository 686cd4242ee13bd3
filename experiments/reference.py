"""Write docs/reference.md from the public names' signatures and docstrings: `python experiments/reference.py`."""

import inspect
from importlib import import_module
from pathlib import Path
from typing import Any

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
PACKAGES = ("", "io", "models", "nn", "ops", "transforms", "datasets", "training", "evaluation", "visualization")
HEAD = """# Python reference

Each public name, once. `help(name)` has its arguments and shapes. `python experiments/reference.py` writes this page
from the docstrings.
"""


def reference() -> str:
    sections, seen = [HEAD], set()
    # `evaluation` offers the names of `visualization` too, which are listed under the second.
    for package in PACKAGES:
        module = import_module(f"relpu_pyg.{package}".rstrip("."))
        rows = [f"## `{module.__name__}`", "", "| Name | What it is |", "|---|---|"]
        for name in module.__all__:
            value = getattr(module, name)
            is_ours = inspect.isroutine(value) or inspect.isclass(value)
            elsewhere = package == "evaluation" and is_ours and ".visualization." in value.__module__
            if is_ours and value not in seen and not elsewhere:
                seen.add(value)
                rows.append(f"| `{name}({_parameters(value)})` | {_summary(value)} |")
        sections.append("\n".join(rows) + "\n")
    return "\n".join(sections)


def _parameters(value: Any) -> str:
    """The names alone, and for a long list only the first few."""
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:  # An exception class has no signature of its own.
        return "..."
    names = [parameter.name for parameter in parameters if parameter.name not in ("args", "kwargs")]
    return ", ".join(names if len(names) <= 9 else [*names[:4], "..."])


def _summary(value: Any) -> str:
    if not value.__doc__ or value.__doc__.startswith(f"{value.__name__}("):
        raise ValueError(f"{value.__name__} has no docstring")
    first_paragraph = inspect.cleandoc(value.__doc__).split("\n\n")[0]
    return " ".join(first_paragraph.split()).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
