"""Small files and a loopback server for the tests of reading and downloading."""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from PIL import Image

from ctrlcic_lib.data import web, wikipedia


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("CTRLCIC_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def shared_data():
    folder = Path(__file__).parents[3] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("The real corpora are not in ../shared/data.")
    return folder


@pytest.fixture
def png():
    def encode(colour="red", size=(8, 6)):
        Image.new("RGB", size, colour).save(buffer := io.BytesIO(), "PNG")
        return buffer.getvalue()

    return encode


@pytest.fixture
def write(tmp_path):
    """Writes bytes, text, a list of records (as JSON Lines) or a JSON document."""

    def write_file(name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        elif isinstance(content, dict):
            content = json.dumps(content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def pictures(write, png):
    return [write(name, png(colour)) for name, colour in [("a.png", "red"), ("b.png", "blue")]]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        self.server.asked.append(address.path)
        self.server.agents.add(self.headers["User-Agent"])
        self.server.logins.append(self.headers["Authorization"])
        answer = self.server.routes.get(address.path, (404, {}, b""))
        answer = answer(dict(parse_qsl(address.query))) if callable(answer) else answer
        answer = json.dumps(answer).encode() if isinstance(answer, dict) else answer
        status, headers, body = (200, {}, answer) if isinstance(answer, bytes) else answer
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *message):
        """Keeps the tests' output clean."""


@pytest.fixture
def server(monkeypatch):
    """`routes` maps a path to a body, to (status, headers, body), or to a function of the query."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(web, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setattr(wikipedia, "SECONDS_BETWEEN_CALLS", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.routes, running.asked, running.agents, running.logins = {}, [], set(), []
        running.url = f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()
