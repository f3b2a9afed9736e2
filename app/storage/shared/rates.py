"""Each key's requests a minute, as one token bucket for all replicas."""

import time

from app.errors import Busy
from app.storage.rates import Tokens
from app.storage.shared.objects import Objects
from app.storage.shared.records import Records, key_for


class SharedRates:
    def __init__(self, objects: Objects) -> None:
        self._records = Records(objects, Tokens)

    def count(self, key_name: str, rate: int) -> None:
        try:
            self._records.change(
                f"rates/{key_for(key_name)}", lambda old: (old or Tokens(rate, 0)).less_one(rate, time.time())
            )
        except Busy as error:
            error.retry_after = 60 / rate  # by when this replica's own count has room again too
            raise
