"""The JSON in ``mappings/`` and ``ingest/``, for admins who apply it by hand.

``python -m cbir_plugin.admin.definitions FOLDER [FIELD]`` writes it, for a field named ``image`` by default.
"""

import json
from pathlib import Path

import click

from cbir_plugin.backfill.pipelines import KEEP_VERSION, drop_stale_pipeline, keep_version_pipeline
from cbir_plugin.json_text import Json
from cbir_plugin.storage.mapping import field_mapping


def definitions(field: str = "image") -> dict[str, Json]:
    """Each request body, by its file's path."""
    return {
        "mappings/field.json": field_mapping(field),
        "mappings/component-template.json": {"template": {"mappings": field_mapping(field)}},
        f"ingest/{KEEP_VERSION}.json": keep_version_pipeline(),
        "ingest/cbir-drop-stale.json": drop_stale_pipeline(field),
    }


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("field", default="image")
def main(folder: Path, field: str) -> None:
    """Write the mappings and pipelines under FOLDER."""
    for name, body in definitions(field).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(body, indent=2) + "\n")


if __name__ == "__main__":
    main()
