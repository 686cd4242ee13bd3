"""The `relpu` command.

Each command is a module here with a one-line docstring, `add_arguments(parser)` and `run(args)`. A command imports
torch and the rest of the package inside `run`, so that `--help` is instant.
"""

import argparse
import gc
import pkgutil
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module

from relpu_pyg import __version__


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="relpu", description="Point cloud upsampling on PyTorch Geometric.")
    parser.add_argument("--version", action="version", version=f"relpu-pyg {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(__path__):
        if not found.name.startswith("_"):
            module = import_module(f"{__name__}.{found.name}")
            command = commands.add_parser(found.name.replace("_", "-"), help=module.__doc__, description=module.__doc__)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. Bad input gets one line on standard error."""
    args = build_parser().parse_args(_with_axes_joined(sys.argv[1:] if argv is None else argv) or ["--help"])
    # Imports and compiling make millions of objects that stay. Searching those for cycles takes a tenth of the time.
    gc.set_threshold(10_000, 10, 1000)
    notice: AbstractContextManager[None] = nullcontext()
    if sys.stderr.isatty() and not getattr(args, "quiet", False):
        from relpu_pyg.cli._compiling import announce_compiling

        notice = announce_compiling()
    try:
        with _unwinding_on_kill(), warnings.catch_warnings(), notice:
            warnings.showwarning = lambda message, *_, **__: print(f"relpu: warning: {message}", file=sys.stderr)
            return args.run(args) or 0
    except (ValueError, OSError, ImportError, MemoryError) as error:
        print("relpu: error:", *(str(error) or type(error).__name__).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("relpu: interrupted", file=sys.stderr)
        return 130


def _with_axes_joined(words: Sequence[str]) -> list[str]:
    """argparse would take the `-y` of `--up -y` for an option."""
    joined: list[str] = []
    for word in words:
        joined.append(f"{joined.pop()}={word}" if joined[-1:] == ["--up"] else word)
    return joined


@contextmanager
def _unwinding_on_kill() -> Iterator[None]:
    """Make a kill or a closed terminal unwind like Ctrl-C, which removes unfinished files. `nohup` still holds."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    heeded = [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]
    previous = {number: signal.signal(number, signal.default_int_handler) for number in heeded}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
