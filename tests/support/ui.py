"""`cascade ui` in the background."""

import socket
from contextlib import contextmanager, suppress

import httpx

from cascade_dag import InputError
from tests.support.project import wait_for


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(project, *arguments):
    """Gives the UI's address. On leaving, the daemon and all its runs are killed outright."""
    port = free_port()
    with project.started("ui", "--port", str(port), *arguments) as process:

        def is_up():
            assert process.poll() is None, (project.folder / "log").read_text()
            with suppress(httpx.TransportError):
                return httpx.get(f"http://127.0.0.1:{port}/server_info").is_success
            return False

        wait_for(is_up)
        yield f"http://127.0.0.1:{port}"


def labels_so_far(project, *columns):
    with suppress(InputError):
        return project.labels(*columns)
    return {}
