"""Find a study's file in place, or download it from its pinned commit. Either way its checksum must match."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import pooch

from rsa_pyro.data.table import read_table
from rsa_pyro.errors import InputError

HOST = "https://raw.githubusercontent.com"
SOURCES = Path(__file__).with_name("sources.csv")
_TIMEOUT_SECONDS = 20


def fetch(study: str, file: str) -> Path:
    """Look in $RSA_PYRO_DATA/STUDY, which is never written to, then in the cache, and then download."""
    source = read_table(SOURCES).set_index(["study", "file"]).sort_index().loc[(study, file)]
    url = f"{HOST}/{source['repository']}/{source['commit']}/{source['path']}"

    def is_intact(path: Path) -> bool:
        return not _checksums(path.read_bytes()).isdisjoint(source["checksums"].split())

    def download(url: str, temporary: str, downloads: pooch.Pooch) -> None:
        pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS, chunk_size=2**16)(url, temporary, downloads)
        # Checked here, as pooch does not know git's checksum. It keeps the file only if this returns.
        if not is_intact(Path(temporary)):
            raise InputError(
                f"The download of {url} has the wrong checksum, and was discarded. "
                "Try again; a proxy or a network's login page may have changed it."
            )

    folder = os.environ.get("RSA_PYRO_DATA")
    if folder and (in_place := Path(folder).expanduser() / study / file).is_file():
        if not is_intact(in_place):
            raise InputError(
                f"{in_place} has the wrong checksum: it is damaged, or was changed (even its line ends count). "
                f"Replace it with {url}"
            )
        return in_place

    cached = Path(os.environ.get("RSA_PYRO_CACHE") or pooch.os_cache("rsa-pyro")).expanduser() / study / file
    try:
        if not (cached.is_file() and is_intact(cached)):
            cached.unlink(missing_ok=True)
            pooch.Pooch(cached.parent, "", registry={file: None}, urls={file: url}).fetch(file, downloader=download)
    except OSError as error:
        looked = f" It is not in RSA_PYRO_DATA ({folder}) either." if folder else ""
        raise InputError(
            f"Could not download {url} to {cached.parent} ({error.strerror or type(error).__name__}).{looked} "
            f"Check the connection and that folder. To work offline, save the file as FOLDER/{study}/{file} "
            "and set RSA_PYRO_DATA to FOLDER."
        ) from error
    return cached


def _checksums(content: bytes) -> set[str]:
    blob = hashlib.sha1(b"blob %d\0" % len(content) + content)
    return {f"sha256:{hashlib.sha256(content).hexdigest()}", f"git-blob:{blob.hexdigest()}"}


def read_columns(
    path: Path,
    text: Mapping[str, str] | None = None,
    integers: Mapping[str, str] | None = None,
    numbers: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Only the columns asked for (our name: the authors'), so that nothing about a person comes along unasked."""
    columns = {**(integers or {}), **(text or {}), **(numbers or {})}
    table = read_table(path, columns=columns, counts=list(integers or ()), numbers=list(numbers or ()))
    table = table[list(columns)].astype(dict.fromkeys(text or (), str)).reset_index(drop=True)
    table.attrs = {}
    return table


def same(*names: str) -> dict[str, str]:
    """Columns that keep the authors' names."""
    return {name: name for name in names}


def joined(table: pd.DataFrame, separator: str = "|") -> pd.Series:
    """Each row's cells as one text."""
    return pd.Series([separator.join(row) for row in table.to_numpy()], index=table.index)
