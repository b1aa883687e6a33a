"""Saved results: written whole or not at all, and refused if they have been damaged since."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import file_digest, sha256
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from rsa_pyro.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

# HDF5's own checksums skip text, which holds labels and the log evidence. Its readers ignore what follows its end.
_CHECKSUM = b"\nrsa_pyro sha256 "
_DIGITS = 64


def file_checksum(path: str | Path) -> str:
    with open(path, "rb") as content:
        return file_digest(content, "sha256").hexdigest()


def write_whole(path: Path, *parts: bytes | memoryview, overwrite: bool, parents: bool = False) -> None:
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or pass overwrite=True.")
    try:
        if parents:
            path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent, prefix=".unfinished-") as folder:
            with (staged := Path(folder) / "file").open("wb") as file:
                file.writelines(parts)
            staged.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose a file in a folder that you can write, and that has room."
        ) from error


def save_netcdf(tree: "xr.DataTree", path: Path, *, overwrite: bool, encoding: Any = None) -> None:
    # Made in memory, since a disk that fills under HDF5 crashes the process.
    content = tree.to_netcdf(engine="h5netcdf", encoding=encoding)
    write_whole(path, content, _CHECKSUM + sha256(content).hexdigest().encode(), overwrite=overwrite)


@contextmanager
def open_netcdf(path: Path, kind: str, format_version: int) -> Iterator["xr.DataTree"]:
    """Open a file whose attribute `format` is "rsa_pyro <kind>". Load what you need inside the block."""
    import xarray as xr

    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Give a saved {kind}, or the folder that it was written to."
        ) from error
    try:
        # A file that another program has saved again has no checksum.
        end = len(content) - len(_CHECKSUM) - _DIGITS
        if content.startswith(_CHECKSUM, end) and sha256(content[:end]).hexdigest().encode() != content[-_DIGITS:]:
            raise ValueError("its checksum is wrong")
        with xr.open_datatree(BytesIO(content), engine="h5netcdf", decode_times=False, decode_timedelta=False) as tree:
            if tree.attrs.get("format") != f"rsa_pyro {kind}":
                raise InputError(f"{path} is not a {kind} saved by rsa_pyro.")
            if (found := tree.attrs["format_version"]) > format_version:
                raise InputError(f"{path} has format version {found}. Upgrade rsa_pyro to open it.")
            yield tree
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged or is not a saved {kind} ({str(error)[:100]}). Copy it again, or repeat the run."
        ) from error
