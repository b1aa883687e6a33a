"""Where work runs: on which device, and on how many threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import torch

from rsa_pyro.core.allocation import keep_freed_memory
from rsa_pyro.errors import InputError


def resolve_device(name: str | torch.device) -> torch.device:
    """The device of that name, such as "cpu", "cuda" or "cuda:1", if this machine has it."""
    kind, _, number = str(name).partition(":")
    if kind not in ("cpu", "cuda") or (number and not number.isdecimal()):
        raise InputError(f"{name!r} is not a device. Use 'cpu', 'cuda' or 'cuda:N'.")
    if kind == "cuda" and int(number or 0) >= (found := torch.cuda.device_count()):
        reason = f"torch finds {found} CUDA devices here" if torch.version.cuda else "this torch was built without CUDA"
        raise InputError(f"The device {name!r} is not available: {reason}. Use 'cpu'.")
    return torch.device("cpu" if kind == "cpu" else name)


def run_jobs(jobs: Sequence[Iterator[int]], workers: int, progress: Callable[[int], object]) -> None:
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
    pool = ThreadPoolExecutor(workers, initializer=_prepare_thread)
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


def _prepare_thread() -> None:
    # One thread each also keeps the order of sums, and so the results, the same on every machine's core count.
    torch.set_num_threads(1)
    # Adam's averages decay into denormal numbers, on which arithmetic is many times slower. This is per thread.
    torch.set_flush_denormal(True)
    keep_freed_memory()
