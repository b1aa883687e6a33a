"""One cell of a sweep: how it is run, and how it is kept on disk."""

import json
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from hashlib import sha256
from importlib.metadata import version
from os.path import isfile
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd
import torch

from rsa_pyro.data.stored import file_checksum
from rsa_pyro.engine.draws import torch_stream
from rsa_pyro.engine.workers import one_thread
from rsa_pyro.errors import InputError, RSAError

FORMAT_VERSION = 1
Job = Callable[..., Any]
Rows = list[dict[str, Any]]


def versions() -> dict[str, str]:
    return {name: version(name).partition("+")[0] for name in ("rsa-pyro", "torch", "pyro-ppl", "numpy")}


def plain(values: Any, what: str) -> Any:
    """The values as they come back from a file, so that a resumed sweep equals a fresh one."""

    def convert(value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray | torch.Tensor):
            return value.tolist()
        if isinstance(value, Path):
            return str(value)
        if value is pd.NA:
            return np.nan
        raise InputError(f"{what} must be numbers, text, or lists of those, not a {type(value).__name__}.")

    return json.loads(json.dumps(values, default=convert))


def on_one_thread(task: Callable[[], Any]) -> Any:
    """For a task that has one core to itself, beside others like it."""
    with one_thread(alone=True):
        return task()


def run_cell(job: Job, settings: Mapping[str, Any], expected: Mapping[str, str]) -> Rows:
    """Run a job in the same way wherever it lands: on one thread, with torch seeded by the settings."""
    if versions() != expected:
        raise InputError(f"A worker has {versions()}, and this machine has {expected}. Install the same versions.")
    with torch_stream(zlib.crc32(json.dumps(settings, sort_keys=True).encode())):
        result = on_one_thread(partial(job, **settings))
    if isinstance(result, Mapping):
        return plain([dict(result)], "A job's results")
    if not isinstance(result, pd.DataFrame):
        raise InputError(f"A job must return a DataFrame or a dict, not a {type(result).__name__}.")
    labelled = result.index.names != [None] or result.index.dtype.kind not in "iu"
    return plain(result.reset_index(drop=not labelled).to_dict("records"), "A job's results")


class Cell:
    """Its file is named after everything that the result depends on, so no other sweep can mistake it for its own."""

    def __init__(self, job_fingerprint: str, settings: dict[str, Any], folder: Path | None) -> None:
        self.settings = settings
        files = {
            name: file_checksum(value) for name, value in settings.items() if isinstance(value, str) and isfile(value)
        }
        self._header = {
            "format_version": FORMAT_VERSION,
            "job": job_fingerprint,
            "settings": settings,
            "files": files,
            "versions": versions(),
        }
        self._file = folder and folder / f"{sha256(json.dumps(self._header, sort_keys=True).encode()).hexdigest()}.json"
        self.rows: Rows | None = self._load()

    def __str__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.settings.items())

    def _header_for(self, rows: Rows) -> dict[str, Any]:
        """With a checksum, so that a damaged cell is run again."""
        return self._header | {"sha256": sha256(json.dumps(rows).encode()).hexdigest()}

    def _load(self) -> Rows | None:
        if self._file is None:
            return None
        try:
            stored = json.loads(self._file.read_text(encoding="utf-8"))
            rows = stored.pop("rows")
        except (OSError, ValueError, KeyError):
            return None
        return rows if stored == self._header_for(rows) else None

    def finish(self, rows: Rows) -> None:
        self.rows = rows
        if self._file is None:
            return
        unfinished = self._file.with_name(f".{uuid4().hex}")
        try:
            unfinished.write_text(json.dumps(self._header_for(rows) | {"rows": rows}), encoding="utf-8")
            unfinished.replace(self._file)
        except OSError as error:
            raise RSAError(
                f"Cannot write to {self._file.parent}: {error.strerror}. Put that right, and rerun."
            ) from error
        finally:
            unfinished.unlink(missing_ok=True)
