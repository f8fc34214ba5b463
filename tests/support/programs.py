"""Other people's servers, run on 127.0.0.1 for the length of a test."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx

START_SECONDS = 60


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(command, port, health_path):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _is_up(f"http://127.0.0.1:{port}{health_path}"):
                assert process.poll() is None and time.monotonic() < deadline, f"{command[0]} did not start"
                time.sleep(0.05)
            yield
        finally:
            process.kill()


def _is_up(url):
    with suppress(httpx.TransportError):
        return not httpx.get(url, trust_env=False).is_server_error
    return False
