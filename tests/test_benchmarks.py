"""The benchmarks reach into the package, so a change there could break them unseen. Nothing here is timed."""

import subprocess
import sys
from pathlib import Path

import pytest

BUILD = """
import everything, fitting, learning, neural, queries, recovery

print(len(everything.all_jobs()), *(build().peer for build in fitting.all_cases().values()))
"""


@pytest.mark.slow
def test_the_scripts_import_and_the_peers_get_their_data(real_data):
    folder = Path(__file__).parents[1] / "benchmarks"
    done = subprocess.run([sys.executable, "-c", BUILD], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "families:soft_reference" in done.stdout and "generalization:habituals" in done.stdout
