"""Have a release write a small index, and save all that it stored and found.

Run it once for each released format, with that release's package first on the path and an empty engine:

    PYTHONPATH=RELEASE:. python -P tests/releases/record.py http://127.0.0.1:9200

It draws its pictures into BASE, which must not exist, and removes them again.
"""

import gzip
import json
import shutil
import sys
import tomllib
from pathlib import Path

from opensearchpy import OpenSearch, helpers

import cbir_plugin
from tests.support.pictures import encoded, write_folder

INDEX = "released"
BASE = Path("/srv/cbir-released-pictures")
MAPPING = {"title": {"type": "text"}, "family": {"type": "integer"}, "image": {"type": "keyword"}}


def documents(files):
    """Enough pictures for a fitted projection, and one document of each unusual kind."""
    made = {
        f"{number // 14}-{number % 14}": {
            "title": f"{'striped ' * (number % 3)}{('shirt', 'scarf', 'bag')[number % 3]}",
            "family": number // 14,
            "image": file,
        }
        for number, file in enumerate(files[:-3])
    }
    return made | {
        "several": {"title": "gallery", "image": [files[-1], None, files[-2]]},
        "partly-failed": {"title": "half", "image": ["absent.jpg", files[-3]]},
        "failed": {"title": "lost", "image": "absent.jpg"},
        "bare": {"title": "no picture"},
    }


def queries():
    by_id = {"visual": {"like": {"_id": "2-3"}}}
    return {
        "by id": by_id,
        "by upload": {"visual": {"like": {"image": encoded(5, 40)}}},
        "a copy": {"visual": {"like": {"image": encoded(7, 12)}}},
        "several pictures": {"visual": {"like": {"_id": "several"}}},
        "a colour": {"visual": {"like": {"color": "#1f4e9c"}}},
        "unlike": {"visual": {"like": [{"_id": "0-0"}, {"_id": "1-0"}], "unlike": {"_id": "0-1"}}},
        "filtered": {"visual": {"like": {"_id": "2-3"}, "filter": {"term": {"family": 4}}}},
        "optional": {"visual": {"like": {"_id": "3-3"}, "weights": {"edge_histogram": 1}}},
        "hybrid": {"hybrid": {"queries": [{"match": {"title": "scarf"}}, by_id], "fusion": "min_max"}},
    }


def record(client):
    settings = {"number_of_shards": 2, "number_of_replicas": 0}
    client.indices.create(index=INDEX, body={"settings": settings, "mappings": {"properties": MAPPING}})
    sources = documents(write_folder(BASE, families=8, members=14))
    helpers.bulk(client, [{"_index": INDEX, "_id": key, "_source": value} for key, value in sources.items()])
    cbir_plugin.enable(client, INDEX, "image", base=str(BASE), descriptors=["default", "edge_histogram"])
    client.indices.refresh(index=[INDEX, "cbir-models"])
    index = client.indices.get(index=INDEX)[INDEX]
    shards = client.indices.stats(index=INDEX, level="shards")["indices"][INDEX]["shards"]
    search = cbir_plugin.VisualSearch(client).search
    return {
        "uuid": index["settings"]["index"]["uuid"],
        "histories": [shards[key][0]["commit"]["user_data"]["history_uuid"] for key in sorted(shards)],
        "settings": settings,
        "mappings": index["mappings"],
        "documents": {hit["_id"]: hit["_source"] for hit in helpers.scan(client, index=INDEX)},
        "catalogue": {hit["_id"]: hit["_source"] for hit in helpers.scan(client, index="cbir-models")},
        "catalogue_mappings": client.indices.get_mapping(index="cbir-models")["cbir-models"]["mappings"],
        "pipelines": client.ingest.get_pipeline(id="cbir-*"),
        "status": cbir_plugin.status(client, INDEX).to_json(),
        "searches": {
            name: {"query": query, "hits": search(INDEX, {"query": query, "_source": False})["hits"]["hits"]}
            for name, query in queries().items()
        },
    }


if __name__ == "__main__":
    project = tomllib.loads((Path(cbir_plugin.__file__).parents[1] / "pyproject.toml").read_text())
    BASE.mkdir(parents=True)
    try:
        recorded = record(OpenSearch(sys.argv[1]))
    finally:
        shutil.rmtree(BASE)
    file = Path(__file__).with_name(f"{project['project']['version']}.json.gz")
    file.write_bytes(gzip.compress(json.dumps(recorded).encode(), mtime=0))
