"""The model version behind each alias, over time."""

import time

import sqlalchemy as sa

from cascade_dag.store.database import Db, Row
from cascade_dag.store.schema import model_versions


def current(db: Db, judge: str) -> Row | None:
    query = sa.select(model_versions).where(model_versions.c.judge == judge)
    return db.execute(query.order_by(model_versions.c.id.desc()).limit(1)).first()


def observe(db: Db, judge: str, alias: str, version: str, pinned: bool) -> None:
    now, last = time.time(), current(db, judge)
    if last and last.version == version:
        db.execute(
            sa.update(model_versions).where(model_versions.c.id == last.id).values(checked_at=now, pinned=pinned)
        )
    else:
        seen = {"judge": judge, "alias": alias, "version": version, "pinned": pinned}
        db.execute(sa.insert(model_versions).values(**seen, first_seen_at=now, checked_at=now))


def doubt(db: Db, judge: str) -> None:
    """Make the next look at this judge a probe."""
    if last := current(db, judge):
        db.execute(sa.update(model_versions).where(model_versions.c.id == last.id).values(checked_at=0))
