"""Save the loops of `run_chunks` as they go, so that an interrupted fit resumes to the same result.

A loop has one file for its latest state, which is replaced, and one for each stretch of outputs,
which is written once. Every name holds a digest of the fit's fingerprint and of what the loop
started from, so a file can only ever continue the computation that wrote it.
"""

import hashlib
import os
import re
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

SECONDS_BETWEEN_SAVES = 20.0
_OURS = re.compile(
    r"pp-stonet-(?P<fit>[0-9a-f]{16})"
    r"(\.checkpoint|-\d+-[0-9a-f]{16}-\d+-(state|\d+)\.npz(\.\d+\.partial)?)"
)
# File managers leave these in any folder that they show.
_HARMLESS = (".DS_Store", "Thumbs.db", "desktop.ini")


@dataclass
class _Store:
    folder: Path
    prefix: str
    calls: int = 0


_waiting: ContextVar[list[Path | None] | None] = ContextVar("waiting", default=None)
_store: ContextVar[_Store | None] = ContextVar("checkpoint", default=None)


@contextmanager
def checkpointing(folder: Path | None, fingerprint: str) -> Iterator[None]:
    """Within this block, `run_chunks` saves to `folder` and resumes from it. None saves nothing.

    `fingerprint` must differ whenever the data, model, settings or seed do.
    Raises ValueError if the folder cannot be written, or holds anything but this fit's checkpoint.
    """
    if folder is not None and jax.process_count() > 1:
        raise ValueError(
            "checkpoint cannot be used with several processes, which would save at different "
            "steps. Leave it out."
        )
    token = _store.set(None if folder is None else _claim(Path(folder), fingerprint))
    try:
        yield
    finally:
        _store.reset(token)


@contextmanager
def discarding_later() -> Iterator[None]:
    """Within this block `discard` waits, and takes effect only if the block ends well."""
    waiting: list[Path | None] = []
    token = _waiting.set(waiting)
    try:
        yield
    finally:
        _waiting.reset(token)
    for folder in waiting:
        discard(folder)


def discard(folder: Path | None) -> None:
    """Remove a checkpoint's files, and then the folder if nothing else is in it."""
    if (waiting := _waiting.get()) is not None:
        waiting.append(folder)
        return
    if folder is None or not Path(folder).is_dir():
        return
    for entry in list(Path(folder).iterdir()):
        if _owner(entry):
            entry.unlink(missing_ok=True)
    with suppress(OSError):
        Path(folder).rmdir()


def next_stem(started_from: Callable[[], Any]) -> Path | None:
    """How the file names of the next `run_chunks` call begin, or None if nothing is being saved.

    `started_from()` gives a tree of the arrays and texts that decide the call's result.
    """
    store = _store.get()
    if store is None:
        return None
    store.calls += 1
    digest = _digest([jax.__version__, jax.default_backend(), started_from()])
    return store.folder / f"{store.prefix}-{store.calls}-{digest}"


class Loop:
    """One loop's progress: the chunks `done`, the `state` after them, and the kept `outputs`.

    With a `stem` it starts from what was saved there, if all of that is sound. `shapes` holds
    the shapes and types of one chunk's state and output.
    """

    def __init__(self, stem: Path | None, number: int, state: Any, shapes: Any, skip: int) -> None:
        self._stem, self._number, self._skip = stem, number, skip
        # One attribute, so that Ctrl-C cannot fall between the count and its state.
        self._reached = (0, state)
        self.outputs: list[Any] = []
        if stem is not None and self._file("state").exists():
            # Damage to a zip file shows as any of a dozen exceptions, and all mean "recompute".
            with suppress(Exception):
                self._reached, self.outputs = self._load(*shapes)
        self._saved, self._saved_at = self.done, time.monotonic()

    @property
    def done(self) -> int:
        return self._reached[0]

    @property
    def state(self) -> Any:
        return self._reached[1]

    def record(self, state: Any, output: Any) -> None:
        """Take one chunk's result, and save if it is time to."""
        if self.done >= self._skip:
            self.outputs.append(output)
        self._reached = (self.done + 1, state)
        if time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        """Write what is new. A full disk costs the checkpoint, and not the fit."""
        done, state = self._reached
        if self._stem is None or done == self._saved:
            return
        first, last = max(self._saved - self._skip, 0), max(done - self._skip, 0)
        try:
            # Outputs go first, so that a saved state always has all the outputs before it.
            if last > first:
                leaves = map(jax.tree.leaves, self.outputs[first:last])
                stretch = [np.stack(parts) for parts in zip(*leaves, strict=True)]
                _write(self._file(first), last - first, stretch)
            _write(self._file("state"), done, jax.tree.leaves(state))
        except OSError as error:
            warnings.warn(
                f"Cannot write the checkpoint in {str(self._stem.parent)!r} ({error.strerror}). "
                "The fit goes on, but may not resume from here. Check the folder and its disk.",
                stacklevel=1,
            )
        else:
            self._saved = done
        self._saved_at = time.monotonic()

    def _load(self, state_shapes: Any, output_shapes: Any) -> tuple[tuple[int, Any], list[Any]]:
        done, state = _read(self._file("state"), state_shapes, stacked=False)
        kept, outputs = max(done - self._skip, 0), list[Any]()
        while len(outputs) < kept:
            count, stretch = _read(self._file(len(outputs)), output_shapes, stacked=True)
            outputs += [jax.tree.map(lambda x, i=i: x[i], stretch) for i in range(count)]
        return (done, state), outputs[:kept]

    def _file(self, piece: int | str) -> Path:
        return Path(f"{self._stem}-{self._number}-{piece}.npz")


def _claim(folder: Path, fingerprint: str) -> _Store:
    fit, name = _digest(fingerprint), repr(str(folder))
    try:
        folder = folder.expanduser().absolute()
        folder.mkdir(parents=True, exist_ok=True)
        owners = {entry.name: _owner(entry) for entry in folder.iterdir()}
        if foreign := sorted(n for n, owner in owners.items() if not owner and n not in _HARMLESS):
            raise ValueError(
                f"The checkpoint folder {name} holds other files, such as {foreign[0]!r}. "
                "Name a new or empty folder."
            )
        if set(owners.values()) - {fit, None}:
            raise ValueError(
                f"{name} holds the checkpoint of a fit with other data or settings. Repeat that "
                "fit to resume it; to start this one, delete the folder or name another."
            )
        # Made anew each time, which proves that the folder can still be written.
        mark = folder / f"pp-stonet-{fit}.checkpoint"
        mark.unlink(missing_ok=True)
        mark.touch()
    except OSError as error:
        raise ValueError(
            f"Cannot keep a checkpoint in {name} ({error.strerror}). "
            "Name a folder that you can write to."
        ) from error
    return _Store(folder, mark.stem)


def _owner(entry: Path) -> str | None:
    """The digest of the fit that wrote a file, or None if no fit did."""
    match = _OURS.fullmatch(entry.name)
    return match["fit"] if match and not entry.is_dir() else None


def _digest(tree: Any) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        is_key = isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(
            leaf.dtype, jax.dtypes.prng_key
        )
        array = np.asarray(jax.random.key_data(leaf) if is_key else leaf)
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]


def _write(file: Path, count: int, leaves: list[Any]) -> None:
    partial = file.with_name(f"{file.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as stream:
            np.savez(stream, *leaves, count=count)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def _read(file: Path, shapes: Any, *, stacked: bool) -> tuple[int, Any]:
    """A file's count of chunks, and its tree. The zip format's checksums cover the values."""
    wanted, structure = jax.tree.flatten(shapes)
    with file.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
        count, leaves = int(arrays["count"]), [arrays[f"arr_{k}"] for k in range(len(wanted))]
    lead = (count,) if stacked else ()
    expected = [((*lead, *leaf.shape), leaf.dtype) for leaf in wanted]
    if count < 1 or [(leaf.shape, leaf.dtype) for leaf in leaves] != expected:
        raise ValueError(f"{file} does not hold this loop's arrays.")
    return count, jax.tree.unflatten(structure, leaves)
