"""Whether the shared store answers, grants every right, and honours conditional writes."""

import secrets
import time

from app.errors import OnepassError, Unsupported
from app.storage.shared.objects import Objects
from app.storage.shared.records import Records
from app.storage.watch import Watch


class StoreWatch(Watch):
    fault = "The shared store has not answered yet."
    well_seconds, faulty_seconds = 5, 1
    failed_event, recovered_event = "shared store failed", "shared store ready"

    def __init__(self, objects: Objects) -> None:
        super().__init__()
        self._objects = objects
        self._has_conditions = False

    def check(self) -> str | None:
        """It needs each right that the stores need. `format` carries the version of the store as a whole."""
        try:
            records = Records(self._objects, float)
            records.swap("format", records.read("format"), time.time())  # another replica may be quicker
            if not self._has_conditions:
                _require_conditions(self._objects)
                self._has_conditions = True
        except OnepassError as error:
            return error.message
        return None


def _require_conditions(objects: Objects) -> None:
    """Some S3 servers ignore If-Match and If-None-Match. On those, budgets would be passed without a word."""
    key = f"probes/{secrets.token_hex(8)}"
    objects.swap(key, b"1", None)
    first = objects.read(key)
    works = first and objects.swap(key, b"2", first.version)
    works = works and first and not objects.swap(key, b"3", first.version) and not objects.swap(key, b"4", None)
    next(objects.under("probes"), None)
    objects.delete(key)
    if not works:
        message = "The shared store cannot be used: it does not honour conditional writes (If-Match, If-None-Match)."
        raise Unsupported(f"{message} Upgrade its server, or use a directory.", "store_unsuitable")
