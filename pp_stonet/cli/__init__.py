"""The `pp-stonet` command. Results go to standard output, all else to standard error."""

import argparse
import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import pp_stonet

# Each command's module has `configure(parser)` and `run(arguments)`, and its docstring is the help.
# JAX and pandas are imported inside `run`, so that --help is quick.
_COMMANDS = (
    "demo",
    "fit",
    "extend",
    "predict",
    "curves",
    "contrast",
    "report",
    "path",
    "select",
    "calibrate",
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pp-stonet",
        description="Sparse neural networks with honest uncertainty.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=pp_stonet.__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name in _COMMANDS:
        module = import_module(f"pp_stonet.cli.{name}")
        text = module.__doc__
        command = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        module.configure(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. Bad input prints its message and gives 2."""
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # users' names and labels, whatever the locale
    try:
        with warnings.catch_warnings(), _rare_collections():
            warnings.showwarning = _show_warning
            arguments.run(arguments)
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, TypeError, OSError) as error:
        print(f"pp-stonet: error: {error}", file=sys.stderr)
        return 2
    except MemoryError:
        print("pp-stonet: error: out of memory. Use fewer rows or columns.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("pp-stonet: interrupted", file=sys.stderr)
        return 130
    return 0


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Imports and tracing make many lasting objects. Searching those for cycles takes seconds."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # spares the search that Python makes as it ends
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"pp-stonet: warning: {message}", file=sys.stderr)
