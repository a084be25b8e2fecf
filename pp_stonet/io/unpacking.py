"""A file's bytes, unpacked if they are compressed, and refused early if they are too many."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pp_stonet.io import limits
from pp_stonet.io.cells import listing

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh91": bz2.open, b"\xfd7zXZ": lzma.open}
_OPENERS |= {b"BZh%d1" % level: bz2.open for level in range(1, 9)}
ZIP = b"PK\x03\x04"
_BLOCK = 2**22


def read_bytes(path: Path, binary: tuple[bytes, ...]) -> bytes:
    """Contents that start with none of `binary` are held to the limits on lines of text."""
    try:
        with ExitStack() as opened:
            file = stream = opened.enter_context(path.open("rb"))
            start = file.peek(8)
            for mark in filter(start.startswith, _OPENERS):
                stream = opened.enter_context(_OPENERS[mark](file))
            if start.startswith(ZIP) and file.seekable():
                stream = _member(file, opened)
            return _read(stream, binary)
    except (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"its gzip, xz, zip or xlsx data are damaged ({error}). Copy it again."
        ) from error
    except (OSError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or f"it cannot be unpacked ({error})"
        raise ValueError(f"{reason}. Check the path and the file.") from error


def _member(file: Any, opened: ExitStack) -> Any:
    """The one file in a zip archive. A workbook is such an archive too, and stays whole."""
    archive = opened.enter_context(zipfile.ZipFile(file))
    names = [x for x in archive.namelist() if not re.search(r"/$|__MACOSX|\.DS_Store$", x)]
    if "[Content_Types].xml" in names:
        file.seek(0)
        return file
    if "mimetype" in names:
        raise ValueError("it is an OpenDocument file, which is not read. Save it as xlsx or CSV.")
    if len(names) != 1:
        raise ValueError(f"the zip archive holds {listing(names) or 'nothing'}. Unpack one table.")
    return opened.enter_context(archive.open(names[0]))


def _read(stream: Any, binary: tuple[bytes, ...]) -> bytes:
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
        if raw.startswith(binary):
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
