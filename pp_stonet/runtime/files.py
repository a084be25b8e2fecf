"""Write a file so that a failure leaves an old one whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary name that is renamed to `path` on success: a failure leaves an old file whole."""
    target = check_writable(path).resolve()
    if _is_stream(target):
        yield target
        return
    temporary = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def check_writable(path: str | os.PathLike[str]) -> Path:
    """Raise now if a file could not be written at `path` later."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise ValueError(f"Cannot write {str(path)!r}: it is a folder. Give a file's name.")
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {str(path)!r}: its folder does not exist. Create it first.")
    if target.exists() and not os.access(target, os.W_OK):
        raise ValueError(f"Cannot write {str(path)!r}: it is read-only. Choose another name.")
    if not _is_stream(target) and not os.access(target.parent, os.W_OK):
        raise ValueError(f"Cannot write {str(path)!r}: its folder is read-only. Choose another.")
    return target


def _is_stream(target: Path) -> bool:
    """A device or a pipe, which is written to and must not be replaced."""
    return target.exists() and not target.is_file()
