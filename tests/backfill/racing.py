"""Applications that keep writing to an index, each checking that nothing it wrote is lost or undone."""

import contextlib
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from opensearchpy import ConflictError

from tests.support.live import name, theirs

KINDS = ("internal", "update", "if_seq_no", "external", "external_gte", "delete", "routed")
DOCUMENTS = 6
COUNT_RUNS = {"script": {"source": "ctx.piped = (ctx.piped ?: 0) + 1"}}


class Application:
    """Owns a few documents of an index whose default pipeline is COUNT_RUNS, and writes them in one way."""

    def __init__(self, live, kind):
        self.live, self.kind = live, kind
        self.random = random.Random(kind)
        self.expected = {}
        self.versions = Counter()
        self.counts = Counter()

    def write(self):
        doc_id = f"{self.kind}-{self.random.randrange(DOCUMENTS)}"
        found = self.check(doc_id)
        self.counts["writes"] += 1
        source = {"image": name(self.random.randrange(4)), "count": self.counts["writes"]}
        client, place = self.live.client, {"index": self.live.index, "id": doc_id, **self.routing(doc_id)}
        exists = self.expected.get(doc_id) is not None
        self.versions[doc_id] += self.kind != "external_gte" or self.random.random() < 0.5
        if self.kind in ("external", "external_gte", "delete"):
            kind = "external_gte" if self.kind == "delete" else self.kind
            place |= {"version": self.versions[doc_id], "version_type": kind}
        elif self.kind == "if_seq_no" and exists:
            place |= {"if_seq_no": found["_seq_no"], "if_primary_term": found["_primary_term"]}
        try:
            if self.kind == "delete" and exists:
                self.versions[doc_id] -= 1
                client.delete(**place | {"version": self.versions[doc_id]})
                self.expected[doc_id] = None
                return
            if self.kind == "update" and exists:
                client.update(**place, body={"doc": source}, retry_on_conflict=10)
                self.expected[doc_id] = source | {"piped": self.expected[doc_id]["piped"] + 1}
            else:
                client.index(**place, body=source)
                self.expected[doc_id] = source | {"piped": 1}
        except ConflictError:
            self.counts["to retry" if self.kind == "if_seq_no" else "refused"] += 1
            self.versions[doc_id] -= 1

    def routing(self, doc_id):
        return {"routing": f"route {doc_id}"} if self.kind == "routed" else {}

    def check(self, doc_id):
        found = self.live.get(doc_id, ignore=404, **self.routing(doc_id))
        if (expected := self.expected.get(doc_id)) is None:
            self.counts["back from deletion"] += found["found"]
        else:
            now = found.get("_version"), theirs(found.get("_source", {}))
            self.counts["lost or changed"] += now != (self.versions[doc_id], expected)
        return found


@contextlib.contextmanager
def applications(live, at_least):
    """Run one application of each kind until the block ends and each has made that many writes.

    It gives a function that says whether they have, and a Counter that is filled in at the end.
    """
    everyone, stop, counts = [Application(live, kind) for kind in KINDS], threading.Event(), Counter()

    def keep_writing(application):
        while not stop.wait(application.random.uniform(0, 0.1)):
            application.write()
        for doc_id in application.expected:
            application.check(doc_id)

    def have_written():
        return any(each.done() for each in running) or all(a.counts["writes"] >= at_least for a in everyone)

    with ThreadPoolExecutor(len(everyone)) as pool:
        running = [pool.submit(keep_writing, application) for application in everyone]
        try:
            yield have_written, counts
        finally:
            stop.set()
    for future, application in zip(running, everyone, strict=True):
        future.result()
        counts.update(application.counts)
