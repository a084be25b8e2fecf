"""A file's bytes, unpacked if they are compressed, and refused early if they are too many."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO

from pp_stonet.io import limits
from pp_stonet.io.cells import listing

_BLOCK = 2**22
_NO_MEMBER = re.compile(r"/$|__MACOSX|\.DS_Store$")  # folders, and what macOS adds to an archive
_NOT_UNPACKED = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@contextmanager
def unpacked(path: Path) -> Iterator[tuple[IO[bytes], str]]:
    """The table's bytes as a stream, and its own extension, such as ".csv" for `t.CSV.gz`."""
    from fsspec.compression import compr
    from fsspec.utils import infer_compression

    # `fsspec.open` would take a name such as `t[1].csv` for a pattern, and cannot read a pipe.
    compression = infer_compression(path.name)
    try:
        with path.open("rb") as file:
            if compression == "zip":
                name = _only_member(file)
                stream = compr[compression](file, mode="rb", filename=name)
            else:
                name = path.stem if compression else path.name
                stream = compr[compression](file, mode="rb")
            with stream:
                yield stream, PurePath(name).suffix.lower()
    except _NOT_UNPACKED as error:
        if reason := getattr(error, "strerror", None):
            raise ValueError(f"{reason}. Check the path and the file.") from error
        raise ValueError(
            f"its {compression} data are damaged or cannot be unpacked ({error}). Copy it again, "
            f"or unpack it yourself. If it is not {compression}, take {path.suffix} off its name."
        ) from error


def _only_member(file: IO[bytes]) -> str:
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not _NO_MEMBER.search(name)]
    if len(names) != 1:
        raise ValueError(f"the zip archive holds {listing(names) or 'nothing'}. Unpack one table.")
    return names[0]


def read_within_limits(stream: IO[bytes], *, is_text: bool) -> bytes:
    """All the bytes. Text is also held to the limits on rows and on the length of a line."""
    raw, lines, unbroken = bytearray(), 0, 0
    most = min(limits.MAX_FILE_BYTES, limits.memory() // limits.MEMORY_A_FILE_BYTE)
    while block := stream.read(_BLOCK):
        raw += block
        if len(raw) > most:
            cause = "" if most == limits.MAX_FILE_BYTES else ", which is all that memory allows"
            raise ValueError(
                f"it holds more than {most:,} bytes{cause}. Split it, or load it yourself and "
                "pass the frame."
            )
        if not is_text:
            continue
        ends = block.count(b"\n") or block.count(b"\r")
        lines, unbroken = lines + ends, 0 if ends else unbroken + len(block)
        limits.check_size(lines - 1, 0, "it")
        if unbroken >= limits.MAX_LINE_BYTES:
            raise ValueError(
                f"line {lines + 1:,} is over {limits.MAX_LINE_BYTES:,} bytes long. Give each row "
                "a line of its own."
            )
    return bytes(raw)
