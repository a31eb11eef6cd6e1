import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from distill_depth.data.nyu import download
from distill_depth.data.nyu.download import download_data
from distill_depth.errors import UserError

CONTENT = np.random.default_rng(0).bytes(30_000)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        asked = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.asked.append(asked)
        limit = server.limits.pop(0) if server.limits else len(CONTENT)
        if not limit:
            self.send_error(503)
            return
        body = server.content[asked if server.resumes else 0 :]
        self.send_response(206 if asked and server.resumes else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:limit])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """A loopback server that cuts each reply at its next limit, and refuses where that is 0."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.limits, server.asked, server.resumes = CONTENT, [], [], True
        server.url = f"http://127.0.0.1:{server.server_port}"
        digest = hashlib.sha256(CONTENT).hexdigest()
        files = (download.RemoteFile(f"{server.url}/a.mat", len(CONTENT), digest),)
        monkeypatch.setitem(download.DOWNLOADS, "nyu", files)
        monkeypatch.setattr(download, "PAUSE_SECONDS", 0)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("resumes", [True, False])
def test_a_download_continues_where_it_stopped(server, resumes, tmp_path):
    server.limits, server.resumes = [10_000, 0, 0, 0, 0], resumes
    with pytest.raises(UserError, match=r"503.*Run this again"):
        download_data("nyu", tmp_path)
    assert not (tmp_path / "a.mat").exists()
    for _ in range(2):
        download_data("nyu", tmp_path, mirror=server.url)
    assert server.asked == [0] + [10_000] * 5
    assert [(f.name, f.read_bytes()) for f in tmp_path.iterdir()] == [("a.mat", CONTENT)]


def test_wrong_content_is_not_kept(server, tmp_path):
    server.content = CONTENT[::-1]
    with pytest.raises(UserError, match="wrong checksum"):
        download_data("nyu", tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_users_own_file_is_not_overwritten(server, tmp_path):
    (tmp_path / "a.mat").write_text("mine")
    with pytest.raises(UserError, match="not the official file"):
        download_data("nyu", tmp_path)
    assert (tmp_path / "a.mat").read_text() == "mine"
