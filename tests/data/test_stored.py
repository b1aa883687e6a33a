import resource

import h5py
import pytest
import xarray as xr

from rsa_pyro.data.stored import open_netcdf, save_netcdf
from rsa_pyro.errors import InputError


def save(path, version=1, overwrite=False):
    attrs = {"format": "rsa_pyro fit", "format_version": version, "evidence": "-591.99"}
    save_netcdf(xr.DataTree(xr.Dataset({"x": ("row", [1.5] * 5000)}, attrs=attrs)), path, overwrite=overwrite)


def evidence(path, kind="fit"):
    with open_netcdf(path, kind, 1) as tree:
        return tree.attrs["evidence"]


@pytest.fixture
def file(tmp_path):
    save(tmp_path / "saved.nc")
    return tmp_path / "saved.nc"


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content.replace(b"-591.99", b"-191.99"),
        lambda content: content[: len(content) // 2],
        lambda content: b"",
        lambda content: b"a,b\n1,2\n",
    ],
)
def test_a_damaged_file_gives_no_number(damage, file):
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        evidence(file)


def test_other_programs_can_read_and_annotate_it(file):
    assert xr.load_dataset(file)["x"].sum() == 7500
    with h5py.File(file, "a") as opened:
        opened.attrs["comment"] = "pilot"
    assert evidence(file) == "-591.99"


def test_another_kind_or_a_later_version_is_refused(file):
    with pytest.raises(InputError, match="not a learning result"):
        evidence(file, "learning result")
    with pytest.raises(InputError, match="already exists"):
        save(file, version=2)
    save(file, version=2, overwrite=True)
    with pytest.raises(InputError, match=r"version 2.*Upgrade"):
        evidence(file)


def test_running_out_of_room_keeps_the_earlier_file(file):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(InputError, match="room"):
            save(file, version=2, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (evidence(file), list(file.parent.iterdir())) == ("-591.99", [file])
