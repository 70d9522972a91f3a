"""An index that others write to, with a picture host that counts what is fetched from it."""

import json
import re
import threading
from collections import Counter
from dataclasses import replace
from urllib.parse import quote

import pytest
from opensearchpy import helpers

from cbir_plugin.admin.enable import enable
from cbir_plugin.admin.status import status
from cbir_plugin.engine.connection import HttpEngine
from cbir_plugin.search.client import VisualSearch
from cbir_plugin.settings import Settings
from cbir_plugin.storage.values import stored_value, unpack_pictures
from tests.support.pictures import encoded, jpeg
from tests.support.relay import Relay, Reply

STATES = ("described", "pending", "stale", "failed", "without_picture")
MAPPING = {"properties": {"image": {"type": "keyword"}, "title": {"type": "text"}}}


def name(number):
    """The reference of a distinct picture. Those that differ by a multiple of 8 look alike."""
    return f"{number % 8}-{number // 8}.jpg"


class Host(Relay):
    """Serves ``<family>-<member>.jpg``. ``special`` maps other names to a Reply, or to a function for one."""

    def __init__(self):
        super().__init__("http://unused", self._serve)
        self.special = {}
        self._hanging = []

    def _serve(self, request):
        file = request.path.rpartition("/")[2]
        if reply := self.special.get(file):
            return reply() if callable(reply) else reply
        found = re.fullmatch(r"(\d{1,4})-(\d{1,4})\.jpg", file)
        return Reply(200, jpeg(int(found[1]), int(found[2])), {}) if found else Reply(404)

    def hang(self, file):
        """Keep requests for a file waiting. Gives an event that the first sets, and one that ends them."""
        asked, released = threading.Event(), threading.Event()

        def wait():
            asked.set()
            released.wait(60)
            return Reply(200, jpeg(7, 7), {})

        self.special[file] = wait
        self._hanging.append(released)
        return asked, released

    def __exit__(self, *exception):
        for released in self._hanging:
            released.set()
        super().__exit__(*exception)

    def fetched(self):
        """The names fetched since the last call, with how often."""
        requests, self.requests = self.requests, []
        return Counter(request.path.rpartition("/")[2] for request in requests)


class Live:
    """One index, reached straight and as the library's argument."""

    def __init__(self, client, engine_url, index, host):
        self.client, self.index, self.host = client, index, host
        self.settings = Settings(url=engine_url, allow=(host.url,))
        self.engine = HttpEngine(self.settings)

    def sibling(self, suffix):
        return Live(self.client, self.settings.url, self.index + suffix, self.host)

    def create(self, documents=0, *, mapping=MAPPING, **settings):
        """Make the index, with these documents by id or this many numbered ones."""
        body = {"settings": {"number_of_replicas": 0, **settings}, "mappings": mapping}
        self.client.indices.create(index=self.index, body=body)
        if isinstance(documents, int):
            documents = {str(number): {"image": name(number)} for number in range(documents)}
        return self.put(documents)

    def put(self, documents):
        actions = [{"_index": self.index, "_id": key, "_source": value} for key, value in documents.items()]
        helpers.bulk(self.client, actions)
        return self

    def put_text(self, doc_id, text, **params):
        return self.engine.call("PUT", f"/{self.index}/_doc/{quote(doc_id, safe='')}", text.encode(), params)

    def update(self, doc_id, doc):
        self.client.update(index=self.index, id=doc_id, body={"doc": doc})

    def run(self, command, *arguments, via=None, settings=None, **options):
        """Call a library command on the index, perhaps through a relay or with other settings."""
        chosen = replace(self.settings, url=via.url if via else self.settings.url, **(settings or {}))
        return command(HttpEngine(chosen), self.index, *arguments, settings=chosen, **options)

    def enable(self, field="image", **options):
        return self.run(enable, field, **{"base": self.host.url} | options)

    def status(self):
        return self.run(status)

    def states(self):
        """The counts of the states that have any."""
        counts = self.status().counts
        return {state: getattr(counts, state) for state in STATES if getattr(counts, state)}

    def get(self, doc_id, **params):
        return self.client.get(index=self.index, id=doc_id, **params)

    def text(self, doc_id):
        """A source as the engine keeps it."""
        return self.engine.call_raw("GET", f"/{self.index}/_source/{quote(doc_id, safe='')}").decode()

    def stored(self, doc_id, field="image"):
        return stored_value(self.get(doc_id)["_source"], field)

    def pictures(self, doc_id, field="image"):
        return unpack_pictures(self.stored(doc_id, field)["blob"])

    def everything(self):
        """Each document's version and its own source."""
        self.client.indices.refresh(index=self.index)
        hits = helpers.scan(self.client, {"version": True}, index=self.index)
        return {hit["_id"]: (hit["_version"], theirs(hit["_source"])) for hit in hits}

    def similar(self, number, **options):
        """The ids of all that a visual search finds, best first."""
        self.client.indices.refresh(index=self.index)
        visual = {"like": {"image": encoded(number % 8, number // 8)}, **options}
        reply = VisualSearch(self.engine).search(self.index, {"size": 200, "query": {"visual": visual}})
        return [hit["_id"] for hit in reply["hits"]["hits"]]


def theirs(source):
    return {key: value for key, value in source.items() if key != "_cbir"}


def spelled(text):
    """A source without our key, in a form that tells 19.90 from 19.9, and nested key orders apart."""
    pairs = json.loads(text, parse_float=lambda number: ("number", number), object_pairs_hook=tuple)
    return theirs(dict(pairs))


@pytest.fixture
def host():
    with Host() as server:
        yield server


@pytest.fixture
def live(client, engine_url, index_name, host):
    return Live(client, engine_url, index_name, host)


@pytest.fixture
def pipeline(client, index_name):
    """Saves an ingest pipeline of the given processors for this test, and gives its name."""

    def put(*processors):
        client.ingest.put_pipeline(id=index_name, body={"processors": processors})
        return index_name

    yield put
    client.indices.delete(index=f"{index_name}*")
    client.ingest.delete_pipeline(id=index_name)
