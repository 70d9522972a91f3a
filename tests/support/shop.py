"""A small catalogue to search: eight families of ten look-alike pictures, with words and attributes."""

import uuid

import pytest
from opensearchpy import helpers

from cbir_plugin.admin.enable import enable
from tests.support.pictures import encoded

FAMILIES, MEMBERS = 8, 10
NOUNS = ("shirt", "scarf", "shoe", "bag", "hat")
MAPPING = {
    "image": {"type": "binary"},
    "title": {"type": "text"},
    "sku": {"type": "keyword"},
    "family": {"type": "integer"},
    "member": {"type": "integer"},
    "in_stock": {"type": "boolean"},
}


def product(family, member):
    return {
        "sku": f"{family}-{member}",
        "title": f"{'striped ' * (1 + member % 3)}{NOUNS[(family + member) % len(NOUNS)]} number{family}",
        "family": family,
        "member": member,
        "in_stock": member % 2 == 0,
        "image": encoded(family, member),
    }


PRODUCTS = {f"{f}-{m}": product(f, m) for f in range(FAMILIES) for m in range(MEMBERS)}


def create(client, index, documents, *, shards=1, mapping=MAPPING, fields=("image",), routing=None):
    """An enabled index of ``documents``, by id. ``routing`` gives a document's routing."""
    settings = {"number_of_shards": shards, "number_of_replicas": 0}
    client.indices.create(index=index, body={"settings": settings, "mappings": {"properties": mapping}})
    actions = [
        {"_index": index, "_id": name, "_source": source} | ({"routing": routing(source)} if routing else {})
        for name, source in documents.items()
    ]
    helpers.bulk(client, actions, refresh=True)
    for field in fields:
        enable(client, index, field)
    client.indices.refresh(index=index)
    return index


@pytest.fixture(scope="session")
def shop(client):
    """The whole catalogue on two shards, for tests that only read."""
    index = create(client, f"shop-{uuid.uuid4().hex[:12]}", PRODUCTS, shards=2)
    yield index
    client.indices.delete(index=index)


def like(doc_id, **options):
    return {"visual": {"like": {"_id": doc_id}, **options}}


def upload(family, member, **options):
    return {"visual": {"like": {"image": encoded(family, member)}, **options}}


def ids(reply):
    return [hit["_id"] for hit in reply["hits"]["hits"]]


def families(reply):
    return [hit["_source"]["family"] for hit in reply["hits"]["hits"]]


def scores(reply):
    return {hit["_id"]: hit["_score"] for hit in reply["hits"]["hits"]}


def similarities(reply):
    return {hit["_id"]: hit["fields"]["cbir.similarity"][0] for hit in reply["hits"]["hits"]}


def total(reply):
    return reply["hits"]["total"]["value"]
