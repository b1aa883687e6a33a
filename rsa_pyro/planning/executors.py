"""Where a sweep's cells and a recovery's fits run. Dask's workers import this, so it imports nothing heavy."""

import multiprocessing
import pickle
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from rsa_pyro.errors import InputError

Submit = Callable[[Callable[[], Any]], Future]
_IDLE_SECONDS = 10  # after which a process exits, so a killed sweep leaves none behind
_CONNECT_SECONDS = 10
_FEWEST_TASKS = 8  # that repay starting processes
_dask_thread = threading.local()


@contextmanager
def local_pool(workers: int) -> Iterator[Submit]:
    pool = ProcessPoolExecutor(workers, timeout=_IDLE_SECONDS)
    try:
        yield pool.submit
    finally:
        pool.shutdown(kill_workers=True)


def on_cores(tasks: Iterator[Callable[[], Any]], workers: int) -> Generator[Any]:
    """The tasks' results, in order. They are run here if they are few, or cannot be sent to another process."""
    waiting = deque(islice(tasks, max(_FEWEST_TASKS, 4 * workers)))
    if workers > 1 and len(waiting) >= _FEWEST_TASKS and not multiprocessing.current_process().daemon:
        with local_pool(workers) as submit, suppress(BrokenExecutor):
            futures = deque(map(submit, waiting))
            # A task that fails there is run again here, where it may work, or else raise its error with its traceback.
            while futures and futures[0].exception() is None:
                waiting.popleft()
                yield futures.popleft().result()
                for task in islice(tasks, 1):
                    waiting.append(task)
                    futures.append(submit(task))
    for task in chain(waiting, tasks):
        yield task()


@contextmanager
def cluster(address: str) -> Iterator[Submit]:
    try:
        import cloudpickle
        from distributed import Client
    except ImportError as error:
        raise InputError("A cluster needs Dask. Install it with: pip install 'rsa-pyro[cluster]'") from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {error}. Check the address.") from error
    with client:
        executor = client.get_executor(pure=False)
        yield lambda task: executor.submit(_in_own_process, cloudpickle.dumps(task))


def _in_own_process(task: bytes) -> Any:
    """Random generators and Pyro's handlers belong to a whole process, and a Dask worker's other threads use them."""
    if getattr(_dask_thread, "pool", None) is None:
        # A daemon may have no children, lest they be orphaned. These exit by themselves.
        multiprocessing.current_process().daemon = False
        _dask_thread.pool = ProcessPoolExecutor(1, timeout=_IDLE_SECONDS)
    try:
        return _dask_thread.pool.submit(_call, task).result()
    except BrokenExecutor:
        _dask_thread.pool = None
        raise


def _call(task: bytes) -> Any:
    return pickle.loads(task)()
