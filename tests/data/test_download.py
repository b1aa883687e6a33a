import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from rsa_pyro import datasets
from rsa_pyro.data.datasets import download
from rsa_pyro.errors import InputError

CONTENT = b"hello\n"
# What `echo hello | git hash-object --stdin` prints.
BLOB = "ce013625030ba8dba906f756967f9e9ca394464a"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A host on loopback with one file, listed once by each kind of checksum."""
    served = tmp_path / "host/lab/repo/abc/hello.txt"
    served.parent.mkdir(parents=True)
    served.write_bytes(CONTENT)
    (tmp_path / "sources.csv").write_text(
        "study,file,repository,commit,path,checksums\n"
        f"study,a.txt,lab/repo,abc,hello.txt,sha256:{hashlib.sha256(CONTENT).hexdigest()}\n"
        f"study,b.txt,lab/repo,abc,hello.txt,git-blob:{BLOB}\n"
    )
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "host")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(download, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(download, "SOURCES", tmp_path / "sources.csv")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("RSA_PYRO_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("RSA_PYRO_DATA", raising=False)
        server.file = served
        yield server
        server.shutdown()


@pytest.mark.parametrize("file", ["a.txt", "b.txt"])
def test_downloads_once_and_mends_a_damaged_cache(file, server):
    download.fetch("study", file).write_bytes(b"damaged")
    assert download.fetch("study", file).read_bytes() == CONTENT
    server.file.unlink()
    assert download.fetch("study", file).read_bytes() == CONTENT


def test_a_wrong_download_is_not_kept(server, tmp_path):
    server.file.write_bytes(b"<html>Log in</html>")
    with pytest.raises(InputError, match="wrong checksum"):
        download.fetch("study", "a.txt")
    assert not list((tmp_path / "cache/study").iterdir())


def test_offline_says_how_to_go_on(server, monkeypatch):
    monkeypatch.setattr(server, "verify_request", lambda request, address: False)
    with pytest.raises(InputError, match=r"Could not download .*hello\.txt.*FOLDER/study/a\.txt.*RSA_PYRO_DATA"):
        download.fetch("study", "a.txt")


def test_files_in_place_are_checked_and_never_written(server, tmp_path, monkeypatch):
    own = tmp_path / "own/study/a.txt"
    own.parent.mkdir(parents=True)
    own.write_bytes(CONTENT)
    monkeypatch.setenv("RSA_PYRO_DATA", str(tmp_path / "own"))
    assert download.fetch("study", "a.txt") == own
    assert download.fetch("study", "b.txt") == tmp_path / "cache/study/b.txt"
    own.write_bytes(b"hello\r\n")
    with pytest.raises(InputError, match="wrong checksum"):
        download.fetch("study", "a.txt")
    assert [(file, file.read_bytes()) for file in own.parent.iterdir()] == [(own, b"hello\r\n")]


def test_the_grids_explain_themselves(tmp_path, monkeypatch):
    monkeypatch.delenv("RSA_PYRO_DATA", raising=False)
    with pytest.raises(InputError, match="no download"):
        datasets.mcdowell2019()
    (tmp_path / "grids.jsonl").write_text("\n{}\n")
    with pytest.raises(InputError, match=r"grids\.jsonl, line 2"):
        datasets.mcdowell2019(tmp_path / "grids.jsonl")
