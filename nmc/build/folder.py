"""Replace a build so that its folder always holds a whole one, and other people's files are never touched."""

from __future__ import annotations

import json
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from nmc.build.scratch import scratch_folder, tidying
from nmc.errors import InputError
from nmc.ir.store import check_version, reading

MANIFEST = "nmc-files.json"
VERSION = 1
BUILD, MAPPING = "a build", "a mapping"
_LOCK = ".nmc-lock"
_POLL_SECONDS = 0.02
_STAGING = ".nmc-staging-"
_COMMITTED = ".nmc-committed"


@contextmanager
def staged(folder: Path, expected: Iterable[str] = (), holds: str = BUILD) -> Iterator[Path]:
    """Give an empty folder to write in. Only if the block succeeds do its files replace the previous build.

    Names in `expected` are checked for clashes at once, so that the user does not wait for that news.
    """
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    claim(folder, expected, holds)
    with tidying(lambda: _remove_if_empty(created)), _locked(folder) as alone:
        if not alone:
            raise InputError(f"{folder} is being written by another nmc; wait for it to end, or choose another -o")
        _move_into_place(folder)
        for abandoned in folder.glob(f"{_STAGING}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with scratch_folder(_STAGING, folder) as staging:
            yield staging
            names = sorted(path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file())
            claim(folder, names, holds)
            manifest = {"version": VERSION, "holds": holds, "files": names}
            (staging / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
            staging.rename(folder / _COMMITTED)  # the one step that decides between the old build and the new
        try:
            _move_into_place(folder)
        finally:
            _move_into_place(folder)  # if Ctrl-C came half-way


def claim(folder: Path, names: Iterable[str], holds: str) -> None:
    """Refuse a folder in which writing these files would destroy something else."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; -o needs a folder")
    settle(folder)
    found = _contents(folder) or holds
    if found != holds and (found, holds) != (MAPPING, BUILD):
        found = "a compiled build" if found == BUILD else found
        raise InputError(f"{folder} holds {found}, which {holds} would replace; choose another -o")
    _refuse_clashes(folder, names)


def claim_file(path: Path, is_earlier: Callable[[Path], bool], kind: str, option: str) -> None:
    """Refuse to replace anything but an empty file or an earlier one of this kind."""
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_earlier(path))):
        raise InputError(f"{path} is not {kind} and is in the way; move it, or choose another {option}")
    if path.name in _listed(path.parent):
        raise InputError(f"{path} is part of {_contents(path.parent)}; choose another {option}")


def opens_with(path: Path, opening: str) -> bool:
    with path.open("rb") as file:
        return file.read(len(opening)) == opening.encode()


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write one file, which changes only if the block succeeds. A link stays, and its file is written."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(".nmc-", path.parent) as folder:
        with (folder / path.name).open("wb") as file:
            yield file
        (folder / path.name).replace(path)


def settle(folder: Path) -> None:
    """Wait until a committed build is in place, or finish the job if its writer was killed."""
    while (folder / _COMMITTED / MANIFEST).exists():
        with _locked(folder) as alone:
            if alone:
                _move_into_place(folder)
            else:
                time.sleep(_POLL_SECONDS)


@contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    """Whether this is the folder's only writer. The system frees the lock of a process that is killed."""
    from filelock import FileLock, Timeout

    def unlink() -> None:
        with suppress(OSError):  # Windows keeps an open file
            (folder / _LOCK).unlink()

    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / _LOCK, blocking=False))
        except Timeout:
            alone = False
        else:
            alone = True
            stack.enter_context(tidying(unlink))
        yield alone


def _move_into_place(folder: Path) -> None:
    committed = folder / _COMMITTED
    if (committed / MANIFEST).exists():
        names = _listed(committed)
        for name in _listed(folder) - names:
            (folder / name).unlink(missing_ok=True)
            _remove_if_empty(folder / parent for parent in Path(name).parents[:-1])
        for name in [*names, MANIFEST]:
            if (committed / name).exists():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (committed / name).replace(folder / name)
    shutil.rmtree(committed, ignore_errors=True)


def _contents(folder: Path) -> str | None:
    """What nmc last wrote here. Release 0.1.0 called a mapping a build too."""
    manifest = _manifest(folder)
    configured = any(name.startswith("config/") for name in manifest["files"])
    return MAPPING if manifest.get("holds") == BUILD and not configured else manifest.get("holds")


def _listed(folder: Path) -> set[str]:
    """The files that nmc wrote here. A name that leads out of the folder cannot be one."""
    home = folder.resolve()
    return {name for name in _manifest(folder)["files"] if (folder / name).parent.resolve().is_relative_to(home)}


def _manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).exists():
        return {"files": []}
    with reading(folder / MANIFEST):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        check_version(manifest["version"], VERSION)
        return {"holds": manifest["holds"], "files": [str(name) for name in manifest["files"]]}


def _refuse_clashes(folder: Path, names: Iterable[str]) -> None:
    ours = _listed(folder)
    for name in names:
        path = folder / name
        in_the_way = [folder / parent for parent in Path(name).parents if (folder / parent).is_file()]
        if path.is_dir() or (name not in ours and (path.exists() or path.is_symlink())):
            in_the_way.append(path)
        if in_the_way:
            raise InputError(f"{in_the_way[0]} was not written by nmc and is in the way; move it, or choose another -o")


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
