"""Run the code in docs/guides, and write what it prints and draws back into the pages.

A `text` block that follows a `python` block holds that block's output.
"""

import contextlib
import io
import re
import tempfile
from pathlib import Path
from typing import Any

from analyses import harness

GUIDES = Path(__file__).parent.parent / "docs" / "guides"
_BLOCK = re.compile(r"(```python\n(.*?)```\n)(?:\n```text\n.*?```\n)?", re.DOTALL)


def executed(page: str) -> str:
    names: dict[str, Any] = {}

    def run(block: re.Match[str]) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(block[2], names)
        lines = "\n".join(line.rstrip() for line in printed.getvalue().splitlines())
        return block[1] + (f"\n```text\n{lines}\n```\n" if lines else "")

    return _BLOCK.sub(run, page)


def main(argv: list[str] | None = None) -> None:
    arguments = harness.parser_for(__doc__).parse_args(argv)
    folder = arguments.out or (Path(tempfile.mkdtemp()) if arguments.quick else GUIDES)
    folder.mkdir(parents=True, exist_ok=True)
    for page in sorted(GUIDES.glob("*.md")):
        with contextlib.chdir(folder):
            text = executed(page.read_text(encoding="utf-8"))
        (folder / page.name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
