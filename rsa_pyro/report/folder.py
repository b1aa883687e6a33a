"""The folder that results go to: written whole or not at all, and never over anything by accident."""

import errno
import json
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd
from filelock import FileLock, Timeout

from rsa_pyro.data.stored import file_checksum
from rsa_pyro.errors import InputError, RSAError
from rsa_pyro.report.cells import with_index_as_columns

# Lists what was written, with checksums, which tells earlier results from the user's own files.
MANIFEST = ".rsa-pyro.json"
_LOCK = ".rsa-pyro.lock"
_UNFINISHED = ".unfinished-"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@contextmanager
def results_folder(
    path: str | Path, *, force: bool = False, writes: Collection[str] = ("summary.csv", "report.html")
) -> Iterator[Path]:
    """Yield an empty staging folder, whose contents move into `path` if the block ends without an error.

    Enter it before the work: it refuses a folder that cannot be written or that another run is using, and, without
    `force`, one that holds earlier results or a file named in `writes`. `force` replaces the earlier results. A file
    that the user made or edited is left alone, or renamed to NAME.kept-1.EXT if it is in the way.
    """
    folder = Path(path).expanduser()
    with ExitStack() as cleanup:
        try:
            for missing in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
                missing.mkdir(exist_ok=True)
                cleanup.callback(_remove_if_empty, missing)
            cleanup.enter_context(_alone_in(folder))
            if not force and (taken := sorted(_ours(folder) | {name for name in writes if (folder / name).exists()})):
                raise InputError(
                    f"{folder} already holds results ({', '.join(taken)}). "
                    "Choose another folder, or replace them: --force in a command, force=True in Python."
                )
            work = Path(mkdtemp(prefix=_UNFINISHED, dir=folder))
        except OSError as error:
            raise InputError(f"Cannot write to the folder {folder}: {error.strerror}. Choose another.") from error
        staged, replaced = work / "new", work / "old"
        cleanup.callback(_remove_if_empty, work)
        cleanup.callback(_remove_if_empty, replaced)
        cleanup.callback(shutil.rmtree, staged, ignore_errors=True)
        try:
            staged.mkdir()
            replaced.mkdir()
            yield staged
            _move_in(staged, folder, replaced, _ours(folder) if force else set())
        except (OSError, RSAError) as error:
            # A writer's own message would name the staging folder, which the user never sees.
            cause = error.__cause__ if isinstance(error, RSAError) and str(staged) in str(error) else error
            if not isinstance(cause, OSError) or cause.errno not in _NO_ROOM:
                raise
            raise RSAError(
                f"No room for the results in {folder} ({cause.strerror}); the folder is as it was. "
                "Free some space, or choose another folder."
            ) from error
        shutil.rmtree(replaced)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """The system frees the lock of a killed run, so whatever is still staged then is nobody's."""
    try:
        held = FileLock(folder / _LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is writing to {folder}. Wait for it, or choose another folder.") from None
    with held:
        try:
            for staged in list(folder.glob(f"{_UNFINISHED}*/new")):
                shutil.rmtree(staged, ignore_errors=True)
                _remove_if_empty(staged.with_name("old"))
                _remove_if_empty(staged.parent)
            yield
        finally:
            with suppress(OSError):
                (folder / _LOCK).unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _ours(folder: Path) -> set[str]:
    """The files of earlier results that are still there and unchanged, as paths within the folder."""
    try:
        listed = dict(json.loads((folder / MANIFEST).read_text(encoding="utf-8"))["files"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return set()
    inside = [name for name in listed if (folder / name).resolve().is_relative_to(folder.resolve())]
    return {name for name in inside if (folder / name).is_file() and file_checksum(folder / name) == listed[name]}


def _move_in(staged: Path, folder: Path, replaced: Path, earlier: set[str]) -> None:
    names = sorted(file.relative_to(staged).as_posix() for file in staged.rglob("*") if file.is_file())
    manifest = {"format_version": 1, "files": {name: file_checksum(staged / name) for name in names}}
    (staged / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    outgoing = [name for name in (*earlier, MANIFEST) if (folder / name).exists()]
    moves = [(folder / name, replaced / str(place)) for place, name in enumerate(outgoing)]
    moves += [(folder / name, _spare_name(folder / name)) for name in set(names) - earlier if (folder / name).exists()]
    moves += [(staged / name, folder / name) for name in (MANIFEST, *names)]
    with ExitStack() as undo:
        for source, target in moves:
            undo.callback(_move_back, source, target)
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)
        undo.pop_all()


def _move_back(source: Path, target: Path) -> None:
    if not source.exists():
        target.rename(source)


def _spare_name(file: Path) -> Path:
    return next(spare for n in count(1) if not (spare := file.with_stem(f"{file.stem}.kept-{n}")).exists())


def _inert(cell: object) -> object:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write a table, with an apostrophe before any text that a spreadsheet would run as a formula."""
    frame = with_index_as_columns(frame)
    columns = [column if column.dtype.kind in "biuf" else column.map(_inert) for _, column in frame.items()]
    pd.concat(columns, axis=1).rename(columns=_inert).to_csv(path, index=False)


def write_data(frame: pd.DataFrame, stem: Path) -> Path:
    """Write a table that will be read back: as CSV or, where `write_csv` would alter a label, as a workbook."""
    if all(_inert(cell) is cell for name, column in frame.items() for cell in (name, *column.unique())):
        write_csv(frame, path := stem.with_suffix(".csv"))
        return path
    with pd.ExcelWriter(path := stem.with_suffix(".xlsx")) as workbook:
        frame.to_excel(workbook, sheet_name="data", index=False)
        for cell in (cell for row in workbook.sheets["data"] for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    return path
