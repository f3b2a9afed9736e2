"""Tries a store every few seconds, so that a fault shows in the probes before a request meets it."""

import asyncio
import os
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path

import structlog

_PROBE_BYTES = 2**16  # some file systems keep a small file without taking a block


class Watch(ABC):
    fault: str | None = None  # it names no path, since probes need no key
    well_seconds: float
    faulty_seconds: float
    failed_event: str
    recovered_event: str

    def __init__(self, **log_fields: str) -> None:
        self._log_fields = log_fields

    @abstractmethod
    def check(self) -> str | None:
        """What is wrong, if anything. It may block."""

    async def update(self) -> None:
        """Logs each change."""
        before, self.fault = self.fault, await asyncio.to_thread(self.check)
        if self.fault and self.fault != before:
            structlog.get_logger().error(self.failed_event, **self._log_fields, reason=self.fault)
        elif before and not self.fault:
            structlog.get_logger().info(self.recovered_event, **self._log_fields)

    async def run(self) -> None:
        """Runs until it is cancelled."""
        while True:
            await self.update()
            await asyncio.sleep(self.faulty_seconds if self.fault else self.well_seconds)


class DataDirWatch(Watch):
    well_seconds = faulty_seconds = 2
    failed_event, recovered_event = "data_dir cannot be written", "data_dir can be written again"

    def __init__(self, folder: Path) -> None:
        super().__init__(path=str(folder))
        self._folder = folder

    def check(self) -> str | None:
        refusal = f"data_dir cannot be written by user {os.geteuid()}"
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self._folder) as probe:
                probe.write(os.urandom(_PROBE_BYTES))  # zeros might be compressed away
            # Another user's files, as a run by root leaves them. To open and close one would drop SQLite's locks on it.
            for path in (*sorted(self._folder.glob("*.sqlite*")), self._folder / "states"):
                if not os.access(path, os.W_OK) and path.exists():
                    return f"{refusal}: Permission denied on {path.name}."
        except OSError as error:
            return f"{refusal}: {error.strerror}."
        return None
