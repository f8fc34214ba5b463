"""What a re-judging changed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cascade_dag.store import decisions, labellings
from cascade_dag.store.database import Db, Row, stream

FLIP_COLUMNS = {"batch": str, "id": str, "old": str, "new": str, "old_q": float, "new_q": float}


@dataclass(frozen=True)
class Change:
    """Each pair is the old value and the new."""

    batch: str
    at: float
    rows: int
    flipped: int
    flips: list[dict[str, Any]]
    mean_q: tuple[float | None, float | None]
    tau: tuple[float, float]
    escalated: tuple[int, int]
    jev_model: tuple[str, str]
    upstream_model: tuple[str, str]
    basis: str
    usd: float  # of the verdicts that were bought for it

    def __str__(self) -> str:
        flips = ", ".join(f"{flip['count']:,} {flip['from']} → {flip['to']}" for flip in self.flips)
        parts = [f"{self.flipped:,} of {self.rows:,} labels flipped" + (f" ({flips})" if flips else "")]
        parts += [f"{old} → {new}" for old, new in (self.jev_model, self.upstream_model) if old != new]
        if None not in self.mean_q:
            parts.append("mean q {:.3f} → {:.3f}".format(*self.mean_q))
        return "; ".join([*parts, "tau {:g} → {:g}".format(*self.tau), f"cost ${self.usd:,.4f}"])


def of(db: Db, new: Row) -> Change | None:
    if not new.changes:
        return None
    old = labellings.get(db, new.changes["previous"])
    counted = sorted(new.changes["flips"], key=lambda flip: -flip[2])
    return Change(
        batch=new.batch,
        at=new.published_at,
        rows=new.summary["rows"],
        flipped=sum(count for _, _, count in counted),
        flips=[{"from": a or "unresolved", "to": b or "unresolved", "count": count} for a, b, count in counted],
        mean_q=(old.summary["mean_q"], new.summary["mean_q"]),
        tau=(decisions.get(db, old.threshold_id).gate.tau, decisions.get(db, new.threshold_id).gate.tau),
        escalated=(old.summary["escalated"], new.summary["escalated"]),
        jev_model=(old.jev_model, new.jev_model),
        upstream_model=(old.upstream_model, new.upstream_model),
        basis=new.basis,
        usd=new.summary["bought_usd"],
    )


def latest(db: Db, workload: str, batch: str | None = None, since: float = 0) -> list[Change]:
    current = labellings.current(db, workload, batch).values()
    return [change for row in current if row.published_at > since and (change := of(db, row))]


def calibration_usd(db: Db, workload: str, batch: str | None = None) -> float:
    """What choosing tau again cost, for the batches that were re-judged."""
    rejudged = [row for row in labellings.current(db, workload, batch).values() if row.changes]
    chosen = {
        row.threshold_id
        for row in rejudged
        if labellings.get(db, row.changes["previous"]).threshold_id != row.threshold_id
    }
    return float(sum(decisions.get(db, key).evidence["bought_usd"] for key in chosen))


def flipped_rows(db: Db, workload: str, batch: str | None = None) -> Iterator[Sequence[tuple[Any, ...]]]:
    for new in labellings.current(db, workload, batch).values():
        if new.changes:
            old = labellings.get(db, new.changes["previous"])
            for rows in stream(db, labellings.flipped(old.id, old.revision_id, new.id, new.revision_id)):
                yield [(new.batch, *row) for row in rows]
