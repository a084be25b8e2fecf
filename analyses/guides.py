"""Run the code in the manual's worked examples, and write its output into their pages.

A `text` block that follows a `python` block holds that block's output, and pictures go beside the
page. The case studies run only with `--data`.
"""

import contextlib
import io
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from analyses import harness

DOCS = Path(__file__).parent.parent / "docs"
README = DOCS.parent / "README.md"
WITHOUT_DATA = README, DOCS / "tutorial.md", DOCS / "how-to/arviz.md", DOCS / "how-to/own-model.md"
_BLOCK = re.compile(r"(```python\n(.*?)```\n)(?:\n```text\n.*?```\n)?", re.DOTALL)


def executed(page: str, data: Path | None = None) -> str:
    names: dict[str, Any] = {"data": data}

    def run(block: re.Match[str]) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(block[2], names)
        lines = "\n".join(line.rstrip() for line in printed.getvalue().splitlines())
        return block[1] + (f"\n```text\n{lines}\n```\n" if lines else "")

    return _BLOCK.sub(run, page)


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser_for(__doc__)
    parser.add_argument("--data", type=Path, help="the folder of the case studies' tables")
    parser.add_argument("--pages", nargs="+", help="their names, such as gbsg; default: all")
    arguments = parser.parse_args(argv)
    out = arguments.out or (Path(tempfile.mkdtemp()) if arguments.quick else None)
    data = arguments.data and arguments.data.resolve()
    for page in [*WITHOUT_DATA, *(DOCS.glob("cases/*.md") if data else ())]:
        if page.stem not in (arguments.pages or [page.stem]):
            continue
        pictures = (out or (DOCS if page == README else page.parent)).resolve()
        pictures.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            text = executed(page.read_text(encoding="utf-8"), data)
            for picture in Path().glob("*.png"):  # and no other file that the page saves
                shutil.copy(picture, pictures)
        (out / page.name if out else page).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
