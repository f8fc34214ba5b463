"""The one path by which a verdict is bought: cache, claim, budget, call, commit."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress

from cascade_dag.core.questions import Role
from cascade_dag.core.verdicts import Verdict
from cascade_dag.engine.account import Account
from cascade_dag.engine.board import Board, Job, Need
from cascade_dag.engine.desk import Desk
from cascade_dag.engine.lane import Lane
from cascade_dag.engine.submitting import Outbox
from cascade_dag.errors import AwaitingBatch, CascadeError, Halt
from cascade_dag.store import ledger, verdicts, workers
from cascade_dag.store.database import Db

MAX_OPEN_CALLS = 4096
MAX_OPEN_BYTES = 48_000_000
TICK_SECONDS = {"jev": 0.2, "upstream": 0.05, "scorer": 0.05}
LARGE_BYTES = 50_000
CONTENDED_SECONDS = 0.25
GRACE_SECONDS = 3.0  # how long an interrupt waits for calls in flight

Keep = Callable[[Db, list[Job]], None]


class Engine:
    """Runs jobs to their answers. Each tick commits what was bought and claims what comes next, in one transaction."""

    def __init__(self, account: Account, desks: Mapping[Role, Desk], keep: Keep, retry_before: float = 0) -> None:
        self._account = account
        self._store = account.store
        self._desks = desks
        self._keep = keep
        self._retry_before = retry_before
        self._board = Board({role: desk.asker for role, desk in desks.items()})
        self._lanes: dict[Role, Lane] = {}
        self._outboxes: dict[Role, Outbox] = {}
        self._started_at = time.time()
        self._interrupted = threading.Event()
        self._awaited = 0

    def run(self, jobs: Iterator[Job]) -> None:
        # In a thread of its own, so that Ctrl-C lands here and not inside a commit, and a caller's loop is no obstacle.
        with ThreadPoolExecutor(1, "cascade-engine") as thread:
            try:
                thread.submit(asyncio.run, self._run(jobs)).result()
            finally:
                self._interrupted.set()

    async def _run(self, jobs: Iterator[Job]) -> None:
        self._woken = asyncio.Event()
        async with AsyncExitStack() as self._stack:
            beating = workers.heartbeat(self._store, self._account.run_id, self._account.workload)
            self._worker = self._stack.enter_context(beating)
            try:
                await self._work(jobs)
            except Exception as error:
                await self._wind_down(error if isinstance(error, CascadeError) else Halt("stopped by an error"))
                raise
        if self._awaited:
            raise AwaitingBatch(f"{self._awaited:,} calls are with the provider's batch API, which may take a day")

    async def _work(self, jobs: Iterator[Job]) -> None:
        board, more = self._board, True
        while more or board.open or board.finished:
            if halt := next((lane.halt for lane in self._lanes.values() if lane.halt), None):
                raise halt
            if self._interrupted.is_set():
                raise Halt("interrupted")
            self._deliver()
            more = more and self._admit(jobs)
            await self._look_up()
            self._woken.clear()
            self._commit_and_claim()
            if board.fresh or (more and self._has_room(0.5)):
                await asyncio.sleep(0)
            elif board.open:
                await self._rest()
        for outbox in self._outboxes.values():
            await outbox.flush()

    async def _wind_down(self, why: CascadeError) -> None:
        deadline = math.inf
        for lane in self._lanes.values():
            lane.stop(why)
        while True:
            self._woken.clear()
            self._deliver()
            self._commit_and_claim()
            if self._interrupted.is_set():
                deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
            if time.monotonic() > deadline or not any(lane.busy for lane in self._lanes.values()):
                return
            await self._rest()

    async def _rest(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(min((TICK_SECONDS[role] for role in self._lanes), default=0)):
                await self._woken.wait()

    def _has_room(self, share: float = 1.0) -> bool:
        return len(self._board.open) < MAX_OPEN_CALLS * share and self._board.open_bytes < MAX_OPEN_BYTES * share

    def _admit(self, jobs: Iterator[Job]) -> bool:
        """Whether there may be more."""
        while self._has_room() and len(self._board.finished) < MAX_OPEN_CALLS:
            if (job := next(jobs, None)) is None:
                return False
            self._board.advance(job)
        return True

    def _deliver(self) -> None:
        for lane in self._lanes.values():
            answered, lane.answered = lane.answered, []
            for need, verdict in answered:
                self._board.deliver(need, verdict)

    async def _look_up(self) -> None:
        if not (needs := self._board.take_fresh()):
            return
        with self._store.read() as db:
            needs = self._not_stored(db, needs)
        for need in needs:
            role = need.call.role
            desk = self._desks[role]
            if role not in self._lanes and role not in self._outboxes:
                await self._open(desk)
            need.ceiling = desk.ceiling(need.call)
            if len(need.call.state) > LARGE_BYTES and need.ceiling > (self._account.budget or math.inf):
                self._refuse_as_too_dear(need)
            elif role in self._lanes:
                self._lanes[role].queue.append(need)
            else:
                self._leave_to_batch(need)
                await self._outboxes[role].add(need)

    async def _open(self, desk: Desk) -> None:
        """On first need: work that is all in the store takes no key and no connection."""
        self._account.check(desk)
        await desk.judge.open()
        self._stack.push_async_callback(desk.judge.close)
        if desk.tier == "batch":
            self._outboxes[desk.judge.role] = Outbox(self._account, desk, self._worker)
        else:
            self._lanes[desk.judge.role] = lane = Lane(desk, self._store, self._woken.set)
            self._stack.push_async_callback(lane.cancel)

    def _refuse_as_too_dear(self, need: Need) -> None:
        """No day's budget would ever cover it, and it must not hold up its batch. A later run looks again."""
        reason = "it is so long that one call may cost more than `daily_budget_usd`"
        verdict = Verdict(self._desks[need.call.role].asker.model, error=reason, cost=0.0, passing=True)
        with self._store.write() as db:
            verdicts.save(db, [(need.digest, need.attempt, verdict)], self._account.run_id, time.time())
        self._board.deliver(need, verdict)

    def _leave_to_batch(self, need: Need) -> None:
        self._board.abandon(need)
        self._awaited += 1

    def _not_stored(self, db: Db, needs: list[Need]) -> list[Need]:
        """Deliver what the store has, and return the rest."""
        found = verdicts.find(db, [need.digest for need in needs])
        missing = []
        for need in needs:
            stored = found.get(need.digest)
            if stored and not self._worth_retrying(stored):
                self._board.deliver(need, stored.verdict)
            else:
                need.attempt = stored.attempt + 1 if stored else 1
                missing.append(need)
        return missing

    def _worth_retrying(self, stored: verdicts.Stored) -> bool:
        before = self._started_at if stored.verdict.passing else self._retry_before
        return bool(stored.verdict.error) and stored.created_at < before

    def _commit_and_claim(self) -> None:
        lanes = self._lanes.values()
        if not self._board.finished and not any(lane.busy or lane.queue for lane in lanes):
            return
        with self._store.write() as db:
            ledger.begin_claiming(db)
            for lane in lanes:
                self._settle(db, lane)
            claimed = [(lane, self._claim(db, lane)) for lane in lanes]
            self._keep(db, self._board.take_finished())
            broke = self._out_of_money(db)
        for lane, needs in claimed:
            lane.committed()
            lane.send(needs)
        if broke:
            raise broke

    def _settle(self, db: Db, lane: Lane) -> None:
        verdicts.save(db, lane.bought, self._account.run_id, time.time())
        ledger.release(db, self._worker, lane.spent_claims)
        self._account.charge(db, lane.desk, lane.bill)

    def _claim(self, db: Db, lane: Lane) -> list[Need]:
        if not (needs := lane.take(self._account.left(db))):
            return []
        # Looked up again under the lock: another run may have bought some since.
        needs = self._not_stored(db, needs)
        if holders := ledger.holders(db, [need.digest for need in needs]):
            workers.free_claims_of_the_dead(db)
            submitted = {submission.token for submission in ledger.open_submissions(db)}
            for need in needs:
                if holders.get(need.digest) in submitted:
                    self._leave_to_batch(need)
                elif need.digest in holders:
                    lane.postpone(need, CONTENDED_SECONDS)
            needs = [need for need in needs if need.digest not in holders]
        ledger.claim(db, self._worker, lane.role, [(need.digest, need.ceiling) for need in needs])
        return needs

    def _out_of_money(self, db: Db) -> Halt | None:
        lanes = [lane for lane in self._lanes.values() if not lane.halt]
        waiting = [lane for lane in lanes if lane.queue]
        if not waiting or self._board.fresh or any(lane.busy for lane in lanes):
            return None
        cheapest = min(need.ceiling for lane in waiting for need in lane.queue)
        if not cheapest or cheapest <= self._account.left(db):
            return None
        workers.free_claims_of_the_dead(db)
        if ledger.will_free_soon(db) or any(lane.squeeze(self._account.left(db)) for lane in waiting):
            return None
        return self._account.spent(db, cheapest)
