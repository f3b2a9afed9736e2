"""Documents in the shared store: a record for each, with its text attached.

A bucket cannot delete on a condition. So a record is first swapped for a tombstone, and no one writes over a fresh
tombstone. An expiry therefore never removes a text that another replica has just been given again.
"""

import itertools
import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import msgspec
import structlog

from app.errors import OnepassError
from app.storage.documents import Document, damaged_text, document_id, unknown_document
from app.storage.shared.deletions import Deletions
from app.storage.shared.listing import Listing, place_of
from app.storage.shared.objects import Objects
from app.storage.shared.records import Record, Records

_ID = re.compile(r"doc_[0-9a-f]{32}")
_WRITE_SECONDS = 120  # after which the steps of one write are taken to have ended, or to have been killed
_TOMBSTONE_BYTES = 200  # at most


class _Stored(msgspec.Struct, frozen=True, omit_defaults=True):
    """Without a document, it is a tombstone."""

    document: Document | None = None
    owner: str = ""
    bytes: int = 0
    deleted_at: float = 0

    def live(self, owner: str) -> Document | None:
        return self.document if self.owner == owner and not self.expired() else None

    def expired(self) -> bool:
        return bool(self.document and self.document.expires_at is not None and self.document.expires_at <= time.time())

    def being_deleted(self) -> bool:
        return time.time() - self.deleted_at < _WRITE_SECONDS

    def markers(self) -> set[str]:
        """The empty objects by which it is listed, and found when it expires."""
        if not (document := self.document):
            return set()
        expiry = (
            [] if document.expires_at is None else [f"expiry/{math.ceil(document.expires_at * 1e3):015}.{document.id}"]
        )
        return {place_of(document, self.bytes, self.owner), *expiry}


class SharedDocuments:
    expiry_seconds, tidy_seconds = 5.0, 600.0

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._records = Records(objects, _Stored)
        self._listing = Listing(objects)
        self._deletions = Deletions(objects)

    def check_room(self, id_: str, text: str, owner: str, limit: int) -> None:
        if not ((stored := self._records.value(_key(id_))) and stored.document):
            self._listing.check_room(id_, len(text.encode()), owner, limit)

    def put(self, document: Document, text: str, owner: str = "", limit: int | None = None) -> tuple[Document, bool]:
        data, key, markers = text.encode(), _key(document.id), set[str]()
        for record in self._records.attempts(key):
            old = record.value if record else _Stored()
            if old.being_deleted():
                continue
            known = old.live(owner)
            stored = _Stored(merged := _merged(known, document) if known else document, owner, len(data))
            markers |= stored.markers() | old.markers()
            try:
                if not known:
                    self._listing.enter(document, len(data), owner, limit)
            except OnepassError:
                self._remove(stored.markers() - old.markers())
                raise
            for marker in stored.markers() - old.markers() - {place_of(merged, len(data), owner)}:
                self._objects.write(marker, b"")
            if self._records.swap(key, record, stored, data):
                break
        self._remove(markers - stored.markers())
        self._deletions.note_use(document.id, text, owner)
        return merged, not known

    def get(self, id_: str, owner: str = "") -> tuple[Document, str]:
        record = self._records.read(_key(id_))
        if not (record and (document := record.value.live(owner))):
            raise unknown_document(id_)
        if document_id(text := record.attachment.decode(errors="replace"), owner) != id_:
            raise damaged_text(id_)
        self._deletions.note_use(id_, text, owner)
        return document, text

    def page(self, limit: int, after: str | None, owner: str = "") -> list[Document]:
        start, found = "", list[Document]()
        if after:
            cursor = self._records.value(_key(after, "after"))
            if not (cursor and cursor.document and cursor.owner == owner):
                raise unknown_document(after, "after")
            start = place_of(cursor.document, cursor.bytes, owner)
        places = self._listing.places(owner, start)
        while batch := list(itertools.islice(places, limit - len(found))):
            for place, stored in zip(batch, self._records.values([_key(each.id) for each in batch]), strict=True):
                if stored and place.key in stored.markers() and (document := stored.live(owner)):
                    found.append(document)
        return found

    def delete(self, id_: str, owner: str = "") -> str:
        if not (record := self._bury(id_, lambda stored: bool(stored.live(owner)))):
            raise unknown_document(id_)
        return record.attachment.decode(errors="replace")

    def delete_expired(self, limit: int) -> list[tuple[str, str, str]]:
        deleted, now = list[tuple[str, str, str]](), time.time()
        for marker in self._objects.under("expiry"):
            due, _, id_ = marker.name.partition(".")
            if not (due.isdecimal() and _ID.fullmatch(id_)):
                continue
            if int(due) / 1e3 > now or len(deleted) == limit:
                break
            with _passing_over_damage():
                if record := self._bury(id_, _Stored.expired):
                    deleted.append((id_, record.attachment.decode(errors="replace"), record.value.owner))
                    continue
                if now - marker.modified <= _WRITE_SECONDS:  # its document may be on its way
                    continue
            self._objects.delete(marker.key)
        return deleted

    def deleted_elsewhere(self) -> list[tuple[str, str, str]]:
        """The id, text and owner of each document that this replica has read and any replica has since deleted."""
        return self._deletions.news(self._is_gone)

    def missing(self, ids: set[str]) -> set[str]:
        return ids and ids - {each.name for each in self._objects.under("documents")}

    def tidy(self) -> None:
        """Remove the tombstones and places that a kill left."""
        present, settled = set[str](), time.time() - _WRITE_SECONDS
        for each in self._objects.under("documents"):
            with _passing_over_damage():
                small = each.size <= _TOMBSTONE_BYTES and _ID.fullmatch(each.name)
                if small and self._bury(each.name, lambda stored: not (stored.document or stored.being_deleted())):
                    continue
            present.add(each.name)
        for place in self._listing.everyones():
            if place.id not in present and place.written < settled and not self._objects.read(_key(place.id)):
                self._objects.delete(place.key)
        self._objects.tidy()

    def close(self) -> None:
        pass

    def _is_gone(self, id_: str) -> bool:
        with _passing_over_damage():
            return not ((stored := self._records.value(_key(id_))) and stored.document)
        return False

    def _bury(self, id_: str, condition: Callable[[_Stored], bool]) -> Record[_Stored] | None:
        """Returns what it deleted. The tombstone replaces the text, so the steps after it may fail."""
        key, tombstone, buried = _key(id_), _Stored(deleted_at=time.time()), None
        for record in self._records.attempts(key):
            if record and record.value == tombstone:  # the write was made, and only its answer was lost
                break
            if not (record and condition(record.value)):
                return None
            if self._records.swap(key, buried := record, tombstone):
                break
        assert buried
        self._deletions.announce(id_)
        self._remove(buried.value.markers())
        if time.time() - tombstone.deleted_at < _WRITE_SECONDS / 2:
            self._remove({key})
        return buried

    def _remove(self, keys: set[str]) -> None:
        with suppress(OnepassError):  # what stays is skipped, and tidied away later
            for key in keys:
                self._objects.delete(key)


@contextmanager
def _passing_over_damage() -> Iterator[None]:
    """One damaged record must not stop the housekeeping of all the others."""
    try:
        yield
    except OnepassError as error:
        if error.code != "store_damaged":
            raise
        structlog.get_logger().error("a document is passed over", reason=error.message)


def _merged(known: Document, posted: Document) -> Document:
    """Posting a document again never shortens its life, nor loses its name, pages or windows."""
    ends = None if known.expires_at is None or posted.expires_at is None else max(known.expires_at, posted.expires_at)
    return replace(
        posted,
        name=known.name if posted.name is None else posted.name,
        created_at=known.created_at,
        expires_at=ends,
        overflow="windows" if posted.overflow == "windows" else known.overflow,
        pages=posted.pages or known.pages,
    )


def _key(id_: str, param: str = "id") -> str:
    if not _ID.fullmatch(id_):
        raise unknown_document(id_, param)
    return f"documents/{id_}"
