"""An index's described pictures, kept in a temporary file so that memory need not hold them."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from typing import overload

from cbir_plugin.admin.duplicates_members import Member
from cbir_plugin.engine.documents import DocKey
from cbir_plugin.engine.stored import StoredPicture

_SCHEMA = """
    create table looks (number integer primary key, blob blob);
    create table digests (digest blob primary key, look integer) without rowid;
    create table pictures (look integer, index_name, id, routing, field, position, reference);
    create index by_look on pictures (look);
"""


class Looks(Sequence[bytes]):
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
        (look,) = execute("select look from digests where digest = ?", (digest,)).fetchone() or (self._count,)
        if look == self._count:
            execute("insert into looks values (?, ?)", (look, picture.blob))
            execute("insert into digests values (?, ?)", (digest, look))
            self._count += 1
        row = look, *key, field, picture.position, picture.digest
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
        return self._database.execute("select blob from looks where number = ?", (numbers,)).fetchone()[0]

    def shared(self) -> list[int]:
        """The looks that several pictures have."""
        rows = self._database.execute("select look from pictures group by look having count(*) > 1")
        return [look for (look,) in rows]

    def pictures(self, look: int) -> Iterator[tuple[Member, int]]:
        """The pictures with this look, each with the digest of the reference that was described."""
        rows = self._database.execute("select * from pictures where look = ? order by 2, 3, 4, 5, 6", (look,))
        for _, index, doc_id, routing, field, position, reference in rows:
            yield Member(DocKey(index, doc_id, routing), field, position), reference
