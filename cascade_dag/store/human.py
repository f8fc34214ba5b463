"""Labels that people gave. They belong to a question and a content, not to a model or a file."""

import time
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from cascade_dag.store.database import Db, Row, in_chunks, lock
from cascade_dag.store.schema import human_labels

c = human_labels.c


def current(db: Db, workload: str, question: str) -> dict[str, str]:
    query = sa.select(c.content, c.label).filter_by(workload=workload, question=question, replaced_at=None)
    return dict(db.execute(query).all())


def newest_id(db: Db, workload: str, question: str) -> int | None:
    newest: int | None = db.scalar(sa.select(sa.func.max(c.id)).where(c.workload == workload, c.question == question))
    return newest


def add(db: Db, workload: str, question: str, given: Mapping[str, tuple[str, str]]) -> int:
    """`given` holds the label and the labeller for each content. Returns how many were new or different."""
    lock(db, "human labels")
    standing, now = current(db, workload, question), time.time()
    changed = [content for content, (label, _) in given.items() if standing.get(content) != label]
    key = {"workload": workload, "question": question}
    for chunk in in_chunks(changed):
        replaced = sa.update(human_labels).filter_by(**key, replaced_at=None).where(c.content.in_(chunk))
        db.execute(replaced.values(replaced_at=now))
        rows = [{"content": content, "label": given[content][0], "labeller": given[content][1]} for content in chunk]
        db.execute(sa.insert(human_labels), [{**key, **row, "created_at": now} for row in rows])
    return len(changed)


def about(db: Db, workload: str, content: str) -> Sequence[Row]:
    return db.execute(sa.select(human_labels).filter_by(workload=workload, content=content).order_by(c.id)).all()


def under_other_wording(db: Db, workload: str, question: str) -> dict[str, tuple[str, str]]:
    """Labels given to an earlier question for contents that have none under this one."""
    standing = current(db, workload, question)
    query = sa.select(human_labels).filter_by(workload=workload, replaced_at=None).where(c.question != question)
    rows = db.execute(query.order_by(c.id))
    return {row.content: (row.label, row.labeller) for row in rows if row.content not in standing}
