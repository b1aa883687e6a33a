import itertools
import threading

import pytest
import torch

from rsa_pyro import InputError
from rsa_pyro.engine import resolve_device
from rsa_pyro.engine.workers import run_jobs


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
