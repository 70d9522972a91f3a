"""An index's described pictures, kept in a temporary file so that memory need not hold them."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from typing import overload

from cbir_plugin.duplicates.members import Member
from cbir_plugin.engine.documents import DocKey
from cbir_plugin.storage.values import StoredPicture

_SCHEMA = """
    create table blobs (number integer primary key, blob blob);
    create table digests (digest blob primary key, blob_number integer) without rowid;
    create table pictures (blob_number integer, index_name, id, routing, field, position, reference);
    create index by_blob on pictures (blob_number);
"""


class DistinctBlobs(Sequence[bytes]):
    """The distinct blobs, numbered from 0, and the pictures that have each.

    A placeholder that a million documents share is therefore compared once.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # SQLite deletes the file, even if the process is killed.
        self._database.executescript(_SCHEMA)
        self._count = 0

    def close(self) -> None:
        self._database.close()

    def add(self, key: DocKey, field: str, picture: StoredPicture) -> None:
        execute, digest = self._database.execute, hashlib.sha256(picture.blob).digest()[:16]
        (blob_number,) = execute(
            "select blob_number from digests where digest = ?", (digest,)
        ).fetchone() or (self._count,)
        if blob_number == self._count:
            execute("insert into blobs values (?, ?)", (blob_number, picture.blob))
            execute("insert into digests values (?, ?)", (digest, blob_number))
            self._count += 1
        row = blob_number, *key, field, picture.position, picture.digest
        execute("insert into pictures values (?, ?, ?, ?, ?, ?, ?)", row)

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, at: int) -> bytes: ...
    @overload
    def __getitem__(self, at: slice) -> list[bytes]: ...
    def __getitem__(self, at: int | slice) -> bytes | list[bytes]:
        numbers = range(self._count)[at]
        if isinstance(numbers, range):
            return [self[number] for number in numbers]
        return self._database.execute("select blob from blobs where number = ?", (numbers,)).fetchone()[0]

    def shared(self) -> list[int]:
        """The blobs that several pictures have."""
        rows = self._database.execute(
            "select blob_number from pictures group by blob_number having count(*) > 1"
        )
        return [blob_number for (blob_number,) in rows]

    def pictures(self, blob_number: int) -> Iterator[tuple[Member, int]]:
        """The pictures with this blob, each with the digest of the reference that was described."""
        rows = self._database.execute(
            "select * from pictures where blob_number = ? order by 2, 3, 4, 5, 6", (blob_number,)
        )
        for _, index, doc_id, routing, field, position, reference in rows:
            yield Member(DocKey(index, doc_id, routing), field, position), reference
