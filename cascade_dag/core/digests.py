"""Digests. They are a stored format: a verdict digest that changes is a second bill."""

from hashlib import sha256

import orjson

LENGTH = 32  # hex digits: 128 bits, and short enough for a Dagster tag


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:LENGTH]


def fingerprint(*parts: object) -> str:
    """Keys are not sorted, because the order of options and fields can change a verdict."""
    return digest(orjson.dumps(parts))
