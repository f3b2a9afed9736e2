"""Each key's requests a minute, as a token bucket. A minute's requests may come at once."""

import time
from typing import Self

import msgspec

from app.errors import Busy


class Tokens(msgspec.Struct, frozen=True):
    left: float
    at: float

    def less_one(self, rate: int, now: float) -> Self:
        now = max(self.at, now)  # another replica's clock may be ahead
        left = min(rate, self.left + (now - self.at) * rate / 60)
        if left < 1:
            error = Busy(f"This key may send {rate:,} requests a minute (requests_per_minute).", "rate_limited")
            error.retry_after = (1 - left) * 60 / rate
            raise error
        return type(self)(left - 1, now)


class Rates:
    """Those of this process alone."""

    def __init__(self) -> None:
        self._tokens: dict[str, Tokens] = {}

    def count(self, key_name: str, rate: int) -> None:
        self._tokens[key_name] = self._tokens.get(key_name, Tokens(rate, 0)).less_one(rate, time.monotonic())
