"""What old releases of our dependencies get wrong, and no other quick test would show."""

import socketserver
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler

from fabriclab.backends.containerlab.engine import engine
from tests.live.cli import fabriclab


def test_typer_shows_help_and_misses_an_argument():
    assert "--scenario" in fabriclab("run", "--help").stdout
    assert "Missing argument" in fabriclab("run", status=2).stderr


class Engine(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"ApiVersion": "1.44"}')


def test_the_docker_client_reaches_a_unix_socket(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/s")
    with socketserver.UnixStreamServer(f"{tmp_path}/s", Engine) as server, ThreadPoolExecutor(1) as thread:
        thread.submit(server.serve_forever)
        try:
            with engine() as client:
                assert client.api.api_version == "1.44"
        finally:
            server.shutdown()
