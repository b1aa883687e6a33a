"""Refuse a job that cannot fit in memory, before it takes any."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from math import inf
from pathlib import Path

from rsa_pyro.errors import TooLargeError

# Smaller requests pass unchecked, so that the check costs nothing in a loop over small tables.
_ALWAYS_FITS = 64 * 2**20
# The rest is for Python, torch and the system.
_USABLE_SHARE = 0.8
_CONTROL_GROUPS = Path("/sys/fs/cgroup")
_THIS_PROCESS = Path("/proc/self")


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise `TooLargeError`: "<what> would need about 80 GB of memory, and 19 GB can be used here. <remedy>"."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (limit := usable_memory()):
        raise TooLargeError(
            f"{what} would need about {format_bytes(n_bytes)} of memory, "
            f"and {format_bytes(limit)} can be used here. {remedy}"
        )


def usable_memory() -> float:
    """Bytes that one job may take: most of the smallest of the machine's, the container's and the process's limit."""
    return _USABLE_SHARE * min((*_system_limits(), *_container_limits()), default=inf)


def format_bytes(n_bytes: float) -> str:
    # An exact integer size can be too large to become a float.
    size = float(min(n_bytes, sys.float_info.max))
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"


def _system_limits() -> Iterator[float]:
    if sys.platform == "win32":
        return
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    yield page * os.sysconf("SC_PHYS_PAGES")
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        # Loading torch maps gigabytes, which count against this limit.
        mapped = _text(_THIS_PROCESS / "statm").split() or ["0"]
        yield max(address_space - page * int(mapped[0]), 0)


def _container_limits() -> Iterator[float]:
    """The limits of this process's control group and those above it, as Docker and Slurm set them."""
    for line in _text(_THIS_PROCESS / "cgroup").splitlines():
        _, controller, group = line.split(":", 2)
        if controller in ("", "memory"):
            name = "memory.limit_in_bytes" if controller else "memory.max"
            own = Path(group.lstrip("/"))
            for level in (own, *own.parents):
                if (limit := _text(_CONTROL_GROUPS / controller / level / name).strip()).isdigit():
                    yield int(limit)


def _text(file: Path) -> str:
    with suppress(OSError):
        return file.read_text()
    return ""
