"""When the loopback server misbehaves."""

import re
import time
from collections import Counter

LOST = {"reset", "hang", "cut_body", "not_json"}  # the call is done and billed, and its reply never arrives whole
PASSING_MIX = ("rate_limit", "overloaded", "unavailable", "reset", "hang", "cut_body", "not_json")
MARKER = re.compile(r"\[fault(?:@(\w+))?:(\w+)(?:\*(\d+))?\]")


class MarkedFaults:
    def __init__(self):
        self._seen = Counter()

    def due(self, exchange):
        text = exchange.text
        for stage, fault, times in MARKER.findall(text) if "[fault" in text else ():
            if stage in ("", exchange.stage):
                self._seen[key := (exchange.stage, text, fault)] += 1
                if not times or self._seen[key] <= int(times):
                    yield fault


class TokenBucket:
    def __init__(self):
        self._tokens, self._filled = float("inf"), time.monotonic()

    def take(self, rate, burst):
        now = time.monotonic()
        self._tokens, self._filled = min(self._tokens + (now - self._filled) * rate, burst), now
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True
