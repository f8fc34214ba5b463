import pytest

from tests.judges.calls import make_judge
from tests.support.provider_server import ProviderServer


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def server():
    with ProviderServer() as server:
        yield server


@pytest.fixture
def judge(server):
    """Makes judges that call the server."""
    return lambda provider, **settings: make_judge(provider, server.environment, **settings)
