"""Small numbers that processes share."""

import time

import sqlalchemy as sa

from cascade_dag.store.database import Db, lock, put
from cascade_dag.store.schema import notes


def get(db: Db, name: str) -> float | None:
    value: float | None = db.scalar(sa.select(notes.c.value).where(notes.c.name == name))
    return value


def set_to(db: Db, name: str, value: float) -> None:
    put(db, notes, name=name, value=value)


def lease_time(db: Db, name: str, seconds: float) -> float:
    """Take the next free `seconds` on a shared timeline, and return when they start."""
    lock(db, name)
    start = max(time.time(), get(db, name) or 0)
    set_to(db, name, start + seconds)
    return start
