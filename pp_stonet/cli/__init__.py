"""The `pp-stonet` command. Results go to standard output, all else to standard error."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from pp_stonet.cli.arguments import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. Bad input prints its message and gives 2."""
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # users' names and labels, whatever the locale
    try:
        from pp_stonet.cli import commands  # JAX loads here, so that --help is quick

        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            getattr(commands, arguments.command)(arguments)
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, TypeError, OSError) as error:
        print(f"pp-stonet: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("pp-stonet: interrupted", file=sys.stderr)
        return 130
    return 0


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"pp-stonet: warning: {message}", file=sys.stderr)
