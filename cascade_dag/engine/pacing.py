"""How fast one judge is called."""

import math
import time

from cascade_dag.store import notes
from cascade_dag.store.database import Store

PERIOD_SECONDS = 0.5
PERIOD_CALLS = 10
SLOWEST = 0.2  # calls a second
MARGIN = 0.97
FIRST_STEP = 0.004
STEP_GROWTH = 1.5
MAX_NOISE = 0.1
LEASE_SECONDS = 0.25


class Throttle:
    """Finds a provider's hidden rate limit from its refusals, and stays just below it.

    Unpaced until the first refusal. Then, period by period: after refusals, drop to the rate that got through;
    without any, speed up in growing steps. Refusals that go on below a rate that got through are not about
    rate, and are allowed for, or they would slow the run without end.
    """

    def __init__(self, now: float) -> None:
        self.rate = math.inf
        self._next = now
        self._began = now
        self._sent = self._refused = 0
        self._last_rate = 0.0
        self._step = FIRST_STEP
        self._noise = 0.0
        self._just_slowed = False

    def wait(self, now: float) -> float:
        """Take the next turn, and return the seconds until it."""
        if self.rate == math.inf:
            return 0
        # A little catching up makes good the event loop's late wake-ups.
        self._next = max(self._next, now - 0.02) + 1 / self.rate
        return self._next - 1 / self.rate - now

    def sending(self, now: float) -> None:
        if now - self._began >= PERIOD_SECONDS and self._sent >= min(PERIOD_CALLS, self.rate * 4):
            self._end_period(now)
        self._sent += 1

    def refused(self, sent_at: float, now: float) -> None:
        if sent_at < self._began and self._just_slowed:
            return  # sent at the rate that was already given up
        self._refused += 1
        if self.rate == math.inf:
            through = (self._sent - self._refused) / max(now - self._began, 2 * PERIOD_SECONDS)
            self._slow_to(max(through, self._last_rate), now)

    def _end_period(self, now: float) -> None:
        through = max(self._sent - self._refused, 0) / (now - self._began)
        share = self._refused / max(self._sent, 1)
        if self._just_slowed and share <= MAX_NOISE:
            self._noise += (share - self._noise) / 2
        self._noise *= 0.98
        expected = self._noise * self._sent
        if self._refused > expected + 2 * math.sqrt(expected):
            self._slow_to(max(through, self.rate / 2), now)
            return
        if self.rate < 2 * through:  # a rate that is not being used has not been tested
            self.rate *= 1 + self._step
            self._step = min(self._step * STEP_GROWTH, 1)
        self._last_rate = through
        self._restart(now, slowed=False)

    def _slow_to(self, through: float, now: float) -> None:
        self.rate = max(min(through, self.rate) * MARGIN, SLOWEST)
        self._step = FIRST_STEP
        self._restart(now, slowed=True)

    def _restart(self, now: float, slowed: bool) -> None:
        self._began, self._sent, self._refused, self._just_slowed = now, 0, 0, slowed


class SharedRate:
    """A configured rate, shared by every process: each leases short runs of turns from one timeline in the store."""

    def __init__(self, store: Store, judge: str, per_minute: float) -> None:
        self.rate = per_minute / 60
        self._store = store
        self._name = f"rate:{judge}"
        self._next = 0.0
        self._turns = 0

    def wait(self) -> float:
        now = time.time()
        if self._next < now - LEASE_SECONDS:  # stale turns would go out on top of another process's
            self._turns = 0
        if not self._turns:
            self._turns = math.ceil(self.rate * LEASE_SECONDS)
            with self._store.write() as db:
                self._next = notes.lease_time(db, self._name, self._turns / self.rate)
        turn, self._next, self._turns = self._next, self._next + 1 / self.rate, self._turns - 1
        return turn - now
