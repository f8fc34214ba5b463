"""Proxy and certificate settings come from the environment."""

import select
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import pytest

from cascade_dag.errors import ProviderError
from tests.judges.calls import ask, make_judge
from tests.support.provider_server import ProviderServer


class Relay(socketserver.BaseRequestHandler):
    """A proxy that reaches only ports on 127.0.0.1."""

    def handle(self):
        head = self.request.recv(65536)
        method, target, _ = head.decode().split(" ", 2)
        self.server.seen.append(method)
        with socket.create_connection(("127.0.0.1", urlsplit("//" + target.removeprefix("http://")).port)) as onward:
            if method == "CONNECT":
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                onward.sendall(head)
            other = {self.request: onward, onward: self.request}
            while (ready := select.select(list(other), [], [], 5)[0]) and (data := ready[0].recv(65536)):
                other[ready[0]].sendall(data)


@pytest.fixture
def proxy():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads, proxy.seen, proxy.url = True, [], f"http://127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture
def secure(tmp_path, monkeypatch):
    """A TLS server whose authority is tmp_path/trusted/ca.pem."""
    (tmp_path / "trusted").mkdir()
    new = "openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    for rest in (
        "-subj /CN=authority -keyout ca.key -out trusted/ca.pem",
        "-subj /CN=server -keyout server.key -out server.pem -CA trusted/ca.pem -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        if subprocess.run(f"{new} {rest}", shell=True, cwd=tmp_path, capture_output=True).returncode:
            pytest.skip("needs OpenSSL 3")
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    with ProviderServer(tls=context) as server:
        yield make_judge("typesafe", server.environment)


def test_http_proxy_and_no_proxy(judge, proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    assert ask(judge("typesafe")).label
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert ask(judge("typesafe")).label
    assert proxy.seen == ["POST"]


def test_an_unknown_authority_stops_the_run(secure):
    with pytest.raises(ProviderError, match="SSL_CERT_FILE"):
        ask(secure)


@pytest.mark.parametrize(("variable", "path"), [("SSL_CERT_FILE", "trusted/ca.pem"), ("SSL_CERT_DIR", "trusted")])
def test_a_named_authority_is_trusted_through_a_proxy(secure, proxy, tmp_path, monkeypatch, variable, path):
    monkeypatch.setenv(variable, str(tmp_path / path))
    monkeypatch.setenv("https_proxy", proxy.url)
    assert ask(secure).label
    assert proxy.seen == ["CONNECT"]


def test_building_a_judge_loads_no_heavy_library():
    script = (
        "import sys; from tests.judges.calls import PROVIDERS, make_judge;"
        "[make_judge(name).identity for name in PROVIDERS];"
        "assert not {'httpx', 'pyreqwest', 'genai_prices'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
