import itertools
import threading

import pytest
import torch

from rsa_pyro import InputError
from rsa_pyro.engine import resolve_device
from rsa_pyro.engine.batching import Batched
from rsa_pyro.engine.workers import cores, one_thread, run_jobs


def test_all_work_is_reported_and_no_setting_outlives_the_call():
    done, threads = [], torch.get_num_threads()
    run_jobs([iter([1, 2]), iter([]), iter([4])], 2, done.append)
    assert sum(done) == 7
    assert torch.get_num_threads() == threads
    assert torch.tensor(1e-40) * 2 > 0


def interrupt(_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(("progress", "error"), [(int, ZeroDivisionError), (interrupt, KeyboardInterrupt)])
def test_an_error_or_an_interruption_stops_endless_jobs(progress, error):
    before = threading.active_count()
    with pytest.raises(error):
        run_jobs([itertools.repeat(1), (1 // n for n in (1, 0))], 2, progress)
    assert threading.active_count() == before


@pytest.mark.parametrize(("name", "reason"), [("gpu", "not a device"), ("cuda:x", "not a"), ("cuda:999", "available")])
def test_a_missing_device_is_refused(name, reason):
    with pytest.raises(InputError, match=reason):
        resolve_device(name)


def test_one_thread_keeps_the_cores_for_jobs_and_gives_them_back():
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(3)
        with pytest.raises(KeyError), one_thread(), one_thread():
            assert (torch.get_num_threads(), cores()) == (1, 3)
            with one_thread(alone=True):
                assert cores() == 1
            raise KeyError
        assert (torch.get_num_threads(), cores()) == (3, 3)
    finally:
        torch.set_num_threads(before)


def test_chunks_give_the_same_numbers_on_any_number_of_cores():
    points, before, results = torch.linspace(-1, 1, 300), torch.get_num_threads(), []
    grid = torch.linspace(0, 1, 5000)
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            with one_thread():
                results.append(Batched(lambda row: {"y": (row["x"] * grid).exp().sum()})({"x": points})["y"])
    finally:
        torch.set_num_threads(before)
    assert torch.equal(*results)
    torch.testing.assert_close(results[0], (points[:, None] * grid).exp().sum(1), rtol=1e-4, atol=0)
