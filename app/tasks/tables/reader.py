"""Opens a CSV, TSV, XLSX or JSON Lines table. What the file holds counts for more than its name."""

import itertools
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from app.errors import BadInput
from app.tasks.rows import read_lines
from app.tasks.tables.delimited import read_delimited
from app.tasks.tables.json_lines import read_json_lines
from app.tasks.tables.table import Table, bad_table


@contextmanager
def open_table(
    path: Path, expected: Sequence[str], *, headerless: Sequence[str] = (), sheet: str | None = None
) -> Iterator[Table]:
    """`expected` names help to find the header. Without a header, the columns are `headerless`, if as many."""
    name = str(path)
    with ExitStack() as stack:
        file = _open(path, stack)
        signature = file.read(4)
        if signature == b"PK\x03\x04":
            from app.tasks.tables.workbook import read_workbook  # openpyxl is slow to import

            yield read_workbook(file, name, expected, headerless, sheet, stack)
        elif signature == b"\xd0\xcf\x11\xe0":
            raise bad_table(
                f"{name} is an old or an encrypted Office file. Save it as CSV, or as XLSX with no password."
            )
        elif sheet is not None:
            raise bad_table(f"{name} is not a workbook, so it has no sheets. Leave out --sheet.")
        else:
            yield _read_text(file, name, expected, headerless)


def _open(path: Path, stack: ExitStack) -> BinaryIO:
    try:
        file = stack.enter_context((Path("/dev/stdin") if str(path) == "-" else path).open("rb"))
        if file.seekable():
            return file
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, copy)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.", "file_unreadable") from None
    copy.seek(0)
    return copy


def _read_text(file: BinaryIO, name: str, expected: Sequence[str], headerless: Sequence[str]) -> Table:
    lines = read_lines(file, name, quoting=True)
    head = list(itertools.islice(lines, 10))
    lines, start = itertools.chain(head, lines), "\n".join(text[:80] for _, text in head).lstrip()
    if re.match(r"\[\s*\{|\{ *\n", start):
        raise bad_table(f"{name} is one JSON value. Save it as JSON Lines, one object a line.")
    if name.lower().endswith((".jsonl", ".ndjson")) or re.match(r'\{\s*"', start):
        return read_json_lines(lines, name)
    return read_delimited(lines, name, expected, headerless)
