"""One pool of connections to one server: httpx on pyreqwest's transport, whose cost does not grow with the pool.

The transport takes HTTP_PROXY, HTTPS_PROXY, NO_PROXY, SSL_CERT_FILE and SSL_CERT_DIR from the process's environment.
"""

from collections.abc import AsyncIterator, Mapping
from datetime import timedelta
from functools import lru_cache
from importlib.metadata import version
from typing import Any

import httpx
from pyreqwest.client import ClientBuilder
from pyreqwest.compatibility.httpx import HttpxTransport
from pyreqwest.exceptions import PyreqwestError

from cascade_dag.errors import CascadeError, InputError, PassingFault, ProviderError

CONNECT_TIMEOUT = 10.0
IDLE_TIMEOUT = timedelta(seconds=30)
TRANSFER_TIMEOUT = {"timeout": {"read": 1800.0}}  # batch files run to 256 MB
FAULTS = (httpx.HTTPError, PyreqwestError)  # the transport translates no error that comes in the midst of a body

_url = lru_cache(maxsize=64)(httpx.URL)


class Connection:
    def __init__(self, base_url: str, headers: Mapping[str, str], timeout: float) -> None:
        """The headers stay inside the transport, so no request or exception carries the key."""
        builder = (
            ClientBuilder()
            .user_agent(f"cascade-dag/{version('cascade-dag')}")
            .default_headers({"content-type": "application/json", **headers})
            .follow_redirects(False)  # a redirect would take the key and the sample elsewhere
            .timeout(timedelta(seconds=timeout))
            .connect_timeout(timedelta(seconds=min(CONNECT_TIMEOUT, timeout / 2)))
            .pool_idle_timeout(IDLE_TIMEOUT)
        )
        try:
            self._transport = HttpxTransport(builder.build())
        except PyreqwestError:
            raise InputError("no trusted certificates could be loaded: check SSL_CERT_FILE and SSL_CERT_DIR") from None
        self._base_url = base_url
        self._host = httpx.URL(base_url).netloc.decode()

    async def post(self, path: str, body: bytes) -> httpx.Response:
        return await self.read(await self._send(httpx.Request("POST", _url(self._base_url + path), content=body)))

    async def transfer(self, method: str, path: str, **content: Any) -> httpx.Response:
        """Starts a request that may be large. Its reply is still to be taken, with `read` or `lines`."""
        request = httpx.Request(method, self._base_url + path, extensions=TRANSFER_TIMEOUT, **content)
        request.read()
        return await self._send(request)

    async def read(self, response: httpx.Response) -> httpx.Response:
        try:
            await response.aread()
        except FAULTS as error:
            await response.aclose()
            raise self._fault(error) from None
        return response

    async def lines(self, response: httpx.Response) -> AsyncIterator[bytes]:
        """Unlike httpx's own, these end only at a newline: JSON may hold other line separators."""
        rest = b""
        try:
            async for chunk in response.aiter_bytes():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    yield line
        except FAULTS as error:
            raise self._fault(error) from None
        finally:
            await response.aclose()
        yield rest

    async def close(self) -> None:
        await self._transport.aclose()

    async def _send(self, request: httpx.Request) -> httpx.Response:
        try:
            return await self._transport.handle_async_request(request)
        except FAULTS as error:
            raise self._fault(error) from None

    def _fault(self, error: Exception) -> CascadeError:
        causes = str(getattr(error.__cause__ or error, "details", "")).lower()
        if "certificate" in causes:
            return ProviderError(
                f"the certificate of {self._host} is not trusted: name its authority in SSL_CERT_FILE or SSL_CERT_DIR"
            )
        if isinstance(error, (httpx.ConnectError, httpx.ConnectTimeout)):
            return PassingFault(f"could not connect to {self._host}")
        if isinstance(error, (httpx.TimeoutException, TimeoutError)):
            return PassingFault(f"{self._host} did not answer in time", maybe_billed=True)
        return PassingFault(f"the connection to {self._host} broke", maybe_billed=True)
