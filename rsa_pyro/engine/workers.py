"""Where work runs: on which device, and on how many threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from queue import SimpleQueue

import torch

from rsa_pyro.core.allocation import keep_freed_memory
from rsa_pyro.errors import InputError

_cores: ContextVar[int] = ContextVar("cores", default=1)


def resolve_device(name: str | torch.device) -> torch.device:
    """The device of that name, such as "cpu", "cuda" or "cuda:1", if this machine has it."""
    kind, _, number = str(name).partition(":")
    if kind not in ("cpu", "cuda") or (number and not number.isdecimal()):
        raise InputError(f"{name!r} is not a device. Use 'cpu', 'cuda' or 'cuda:N'.")
    if kind == "cuda" and int(number or 0) >= (found := torch.cuda.device_count()):
        reason = f"torch finds {found} CUDA devices here" if torch.version.cuda else "this torch was built without CUDA"
        raise InputError(f"The device {name!r} is not available: {reason}. Use 'cpu'.")
    return torch.device("cpu" if kind == "cpu" else name)


@contextmanager
def one_thread(*, alone: bool = False) -> Iterator[None]:
    """Run each of torch's operations on one thread, and leave the other cores to whole jobs or, if `alone`, idle.

    Torch's threads spin while they wait for each other, so beside other work small operations take ten times as long.
    """
    threads, token = torch.get_num_threads(), _cores.set(1 if alone else cores())
    if threads > 1:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        if threads > 1:
            torch.set_num_threads(threads)
        _cores.reset(token)


def cores() -> int:
    """As many as torch may use, outside `one_thread`."""
    return max(_cores.get(), torch.get_num_threads())


def run_jobs(
    jobs: Sequence[Iterator[int]],
    workers: int,
    progress: Callable[[int], object] = lambda work: None,
    *,
    flush_denormals: bool = False,
) -> None:
    """Exhaust each job on one of `workers` threads, and pass the amounts of work that it yields to `progress`.

    An error or Ctrl-C stops every job at its next yield, and no thread outlives the call.
    """
    news: SimpleQueue[int | BaseException | None] = SimpleQueue()
    stop = threading.Event()

    def exhaust(job: Iterator[int]) -> None:
        try:
            while not stop.is_set() and (work := next(job, None)) is not None:
                news.put(work)
            news.put(None)
        except BaseException as error:
            news.put(error)

    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(workers, initializer=_prepare_thread, initargs=(flush_denormals,))
    try:
        for job in jobs:
            pool.submit(exhaust, job)
        for _ in jobs:
            while (item := news.get()) is not None:
                if isinstance(item, BaseException):
                    raise item
                progress(item)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _prepare_thread(flush_denormals: bool) -> None:
    # One thread each also keeps the order of sums, and so the results, the same on every machine's core count.
    torch.set_num_threads(1)
    # Adam's averages decay into denormal numbers, on which arithmetic is many times slower. This is per thread.
    torch.set_flush_denormal(flush_denormals)
    keep_freed_memory()
