"""One judge's calls: queued, claimed, sent, and tried again."""

import asyncio
import heapq
import math
import random
import time
import traceback
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path

from cascade_dag.core.verdicts import Tally, Verdict
from cascade_dag.engine.account import BUDGET_ADVICE
from cascade_dag.engine.board import Need
from cascade_dag.engine.desk import Desk, judge_key
from cascade_dag.engine.pacing import SharedRate, Throttle
from cascade_dag.errors import BudgetSpent, CascadeError, PassingFault, ProviderError, UnknownModel, VersionMoved
from cascade_dag.judges.replies import CUT_OFF
from cascade_dag.store.database import Store

CONCURRENCY = {"jev": 128, "upstream": 64, "scorer": 64}
FIRST_WINDOW = 8
TRIES = 6
BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 8.0
PATIENCE_SECONDS = {"standard": 120.0, "flex": 1800.0}  # how long refusals for rate or capacity are waited out
OUTAGE_CALLS = 5  # this many different calls failing, and none answered, is the provider's fault and not theirs
QUORUM = 100  # verdicts seen before most of them failing stops the run
SHORTEST_REPLY_TOKENS = 512
AHEAD_SECONDS = 0.25
MAX_AHEAD = 2048


class Lane:
    def __init__(self, desk: Desk, store: Store, wake: Callable[[], None]) -> None:
        settings = desk.judge.settings
        self.desk = desk
        self.role = desk.judge.role
        self.halt: CascadeError | None = None
        self.queue: deque[Need] = deque()  # not claimed
        # Since the last commit:
        self.answered: list[tuple[Need, Verdict]] = []
        self.bought: list[tuple[str, int, Verdict]] = []
        self.spent_claims: list[str] = []
        self.bill = Tally()

        self._wake = wake
        self._ready: deque[Need] = deque()  # claimed, not sent
        self._later: list[tuple[float, int, Need]] = []
        self._order = count()
        self._pumps: set[asyncio.Task[None]] = set()
        self._in_flight = 0
        self._limit = settings.concurrency or CONCURRENCY[self.role]
        self._window = float(settings.concurrency or FIRST_WINDOW)
        self._throttle = Throttle(paced=desk.judge.basis == "live")
        per_minute = settings.requests_per_minute
        self._shared = SharedRate(store, judge_key(desk.judge), per_minute) if per_minute else None
        self._turnstile = asyncio.Lock()
        self._ahead = 0.0
        self._committed_at = time.monotonic()
        self._answered_at = -math.inf
        self._failing: set[str] = set()  # calls that met a fault since the last reply
        self._replies = self._failures = 0

    @property
    def busy(self) -> bool:
        return bool(self._in_flight or self._ready or self._later or self.spent_claims)

    def postpone(self, need: Need, seconds: float) -> None:
        heapq.heappush(self._later, (time.monotonic() + seconds, next(self._order), need))

    def take(self, dollars: float) -> list[Need]:
        """The next calls to claim: as many as can go out before the next commit, and as `dollars` cover."""
        if self.halt:
            return []
        now = time.monotonic()
        room = min(self._window + self._ahead, self._in_flight + self._rate * AHEAD_SECONDS * 2 + 1)
        room -= self._in_flight + len(self._ready)
        # While nothing is answered, only the calls that have failed are tried: they settle whether it is an outage.
        outage = len(self._failing) >= OUTAGE_CALLS and bool(self._later or self._in_flight)
        while self._later and self._later[0][0] <= now:
            self.queue.appendleft(heapq.heappop(self._later)[2])
        taken: list[Need] = []
        too_dear: list[Need] = []
        while self.queue and len(taken) + 1 <= room and (self.queue[0].tries or not outage):
            need = self.queue.popleft()
            if need.ceiling > dollars and need.ceiling:
                too_dear.append(need)
            else:
                dollars -= need.ceiling
                taken.append(need)
        self.queue.extendleft(reversed(too_dear))
        return taken

    def squeeze(self, dollars: float) -> bool:
        """Cap the next call's reply so that it fits `dollars`. Most replies need a fraction of what they reserve."""
        need, cap = self.queue[0], self.desk.judge.settings.max_output_tokens
        while (cap := cap // 2) >= SHORTEST_REPLY_TOKENS and not self.desk.probing:
            call = replace(need.call, max_output_tokens=cap)
            if (ceiling := self.desk.ceiling(call)) <= dollars:
                need.call, need.ceiling, need.squeezed = call, ceiling, True
                return True
        return False

    def send(self, claimed: list[Need]) -> None:
        self._ready.extend(claimed)
        while len(self._pumps) < min(int(self._window), self._in_flight + len(self._ready)):
            self._pumps.add(asyncio.create_task(self._pump()))

    def committed(self) -> None:
        # Only cheap calls are claimed ahead: after a crash, every claim counts as spent.
        now = time.monotonic()
        if self.role == "jev":
            wanted = len(self.spent_claims) / max(now - self._committed_at, 1e-3) * AHEAD_SECONDS
            self._ahead = min((self._ahead + wanted) / 2, MAX_AHEAD)
        self.bought, self.spent_claims, self.bill, self._committed_at = [], [], Tally(), now

    def stop(self, why: CascadeError) -> None:
        """Send nothing more. Calls in flight go on: they are paid for."""
        self.halt = self.halt or why
        self.spent_claims += [need.digest for need in self._ready]
        self._ready.clear()
        self._later.clear()
        self._wake()

    async def cancel(self) -> None:
        for pump in self._pumps:
            pump.cancel()
        await asyncio.gather(*self._pumps, return_exceptions=True)

    @property
    def _rate(self) -> float:
        return min(self._throttle.rate, self._shared.rate if self._shared else math.inf)

    async def _pump(self) -> None:
        try:
            while self._ready and len(self._pumps) <= self._window:
                if self._shared or self._throttle.rate < math.inf:
                    await self._take_turn()
                if self._ready:
                    await self._try(self._ready.popleft())
                if len(self._ready) <= self._ahead / 8 and len(self.spent_claims) * 4 >= self._window:
                    self._wake()
        finally:
            self._pumps.discard(asyncio.current_task())
            if not self._in_flight:
                self._wake()

    async def _take_turn(self) -> None:
        async with self._turnstile:
            while self._ready and (wait := self._throttle.wait(time.monotonic())) > 0:
                await asyncio.sleep(wait)
            if self._shared and self._ready and (wait := self._shared.wait()) > 0:
                await asyncio.sleep(wait)

    async def _try(self, need: Need) -> None:
        sent_at = time.monotonic()
        need.first_tried = need.first_tried or sent_at
        need.tries += 1
        number = self._throttle.sending(sent_at)
        self._in_flight += 1
        try:
            verdict = await self.desk.judge.ask(need.call, self.desk.model)
            self._answered_at = time.monotonic()
            self._failing.clear()
            # The first reply opens the window: the throttle is the slow start, and takes no round trips.
            self._window = min(self._window + 1, self._limit) if self._replies else self._limit
            self._receive(need, verdict)
        except PassingFault as fault:
            self._meet_fault(need, fault, number, sent_at)
        except UnknownModel as error:
            retired = self.desk.model != self.desk.judge.alias and not self.desk.probing
            self.stop(VersionMoved(str(error), self.role) if retired else error)
        except CascadeError as error:
            self.stop(error)
        except Exception as error:
            # A user's class. Its message may quote the sample or a key; the place is enough to find it.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            reason = f"the judge raised {type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
            self._receive(need, Verdict(error=reason, passing=True))
        finally:
            self._in_flight -= 1
        self.spent_claims.append(need.digest)  # not if cancelled: then the claim is forfeited

    def _receive(self, need: Need, verdict: Verdict) -> None:
        asker = self.desk.receive(need.call.question, verdict, need.ceiling, self.bill, need.payer)
        if asker is not self.desk.asker:
            # Kept for the version that gave it, and never gated by this one's tau.
            self.bought.append((asker.verdict_digest(need.call_digest), 1, verdict))
            moved = f"{self.desk.judge.alias} moved from {self.desk.asker.model} to {asker.model} in mid-run"
            self.stop(VersionMoved(moved, self.role, asker.model))
            return
        if verdict.error == CUT_OFF and need.squeezed:  # our cap may be to blame, so this is no failure of the item's
            self.stop(BudgetSpent(f"what is left of the daily budget pays for no whole reply. {BUDGET_ADVICE}"))
            return
        self.bought.append((need.digest, need.attempt, verdict))
        self.answered.append((need, verdict))
        self._replies += 1
        self._failures += bool(verdict.error) and need.attempt == 1  # those asked again are likely to fail again
        if verdict.error and self._replies >= QUORUM and self._failures * 2 > self._replies:
            failing = f"{self._failures} of {self._replies} calls; the last: {verdict.error}"
            self.stop(ProviderError(f"judge {self.role} failed on {failing}"))

    def _meet_fault(self, need: Need, fault: PassingFault, number: int, sent_at: float) -> None:
        now = time.monotonic()
        if fault.maybe_billed:
            for tally in (self.bill, need.payer):
                tally.add(Verdict(cost=need.ceiling), assumed=True)
        if fault.throttled:
            self._throttle.refused(number, sent_at, now)
        else:
            self._window = max(self._window * 0.9, 1)
        self._failing.add(need.digest)
        backoff = min(BACKOFF_SECONDS * 2 ** min(need.tries - 1, 10), MAX_BACKOFF_SECONDS) * random.uniform(0.75, 1)
        wait = backoff if fault.retry_after is None else fault.retry_after
        patience = PATIENCE_SECONDS[self.desk.tier]
        still_patient = fault.throttled and now + wait - need.first_tried < patience
        if self.halt:
            return
        if wait < patience and (need.tries < TRIES or still_patient):
            self.postpone(need, wait)
        elif self.desk.probing or (self._answered_at < need.first_tried and len(self._failing) >= OUTAGE_CALLS):
            self.stop(ProviderError(f"judge {self.role} is not answering: {fault}"))
        else:
            self._receive(need, Verdict(error=f"{fault} ({need.tries} tries)", passing=True, cost=0.0))
