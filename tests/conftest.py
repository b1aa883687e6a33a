import os
import subprocess
import sys
from pathlib import Path

import pytest

# Tests change folders, so a relative path would stop leading there.
if os.environ.get("RSA_PYRO_DATA"):
    os.environ["RSA_PYRO_DATA"] = str(Path(os.environ["RSA_PYRO_DATA"]).expanduser().resolve())


@pytest.fixture(scope="session")
def real_data():
    """The folder of the published studies' files. Tests never download them."""
    folder = os.environ.get("RSA_PYRO_DATA")
    if not folder:
        pytest.skip("needs the published data: set RSA_PYRO_DATA to a folder that holds them (see docs/data.md)")
    # A mistyped folder must not turn every real-data test into a download.
    assert Path(folder).is_dir(), f"RSA_PYRO_DATA is set to {folder}, which is not a folder"
    return Path(folder)


@pytest.fixture(scope="session")
def run_analysis():
    """Run a study's script as a user would. It must exit with 0."""

    def run(study, *options):
        script = Path(__file__).parents[1] / "analysis" / f"{study}.py"
        done = subprocess.run([sys.executable, script, *options], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run
