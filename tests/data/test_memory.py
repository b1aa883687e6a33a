import subprocess
import sys

import pytest

from rsa_pyro.data import memory
from rsa_pyro.errors import TooLargeError


@pytest.mark.parametrize(("n_bytes", "shown"), [(5e14, "500 TB"), (10**400, "TB")])
def test_refuses_with_the_size_and_the_remedy(n_bytes, shown):
    with pytest.raises(TooLargeError, match=f"This run would need about .*{shown} of memory.* Use fewer"):
        memory.require_memory(n_bytes, "This run", "Use fewer.")


@pytest.mark.parametrize(
    ("line", "file"), [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/memory.limit_in_bytes")]
)
def test_a_containers_limit_counts(line, file, tmp_path, monkeypatch):
    (tmp_path / "cgroup").write_text(line)
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("100000000\n")
    monkeypatch.setattr(memory, "_THIS_PROCESS", tmp_path)
    monkeypatch.setattr(memory, "_CONTROL_GROUPS", tmp_path)
    assert memory.usable_memory() == 80e6


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on address space")
def test_a_limit_on_address_space_counts():
    script = (
        "import resource; from rsa_pyro.data.memory import usable_memory;"
        "resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9)); print(usable_memory())"
    )
    assert 0 < float(subprocess.check_output([sys.executable, "-c", script])) < 0.8e9
