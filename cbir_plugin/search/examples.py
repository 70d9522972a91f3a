"""From a clause's examples to their descriptors."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from PIL import ImageColor

from cbir_plugin.describing import describe_with
from cbir_plugin.descriptors import neural
from cbir_plugin.engine.documents import DocKey
from cbir_plugin.errors import Cause, CorruptDataError, NotFoundError, PictureError, UsageError
from cbir_plugin.images.geometry import check_crop
from cbir_plugin.json_text import Json
from cbir_plugin.neural.encoder import Encoder
from cbir_plugin.ranking.examples import ColorExample, Example, PictureExample, WordsExample
from cbir_plugin.search.clauses import ExampleOptions
from cbir_plugin.search.context import Context, SearchedField
from cbir_plugin.sources.reader import Reader
from cbir_plugin.sources.references import inline_bytes
from cbir_plugin.storage.description import Description
from cbir_plugin.storage.references import field_references, reference_digest, source_names
from cbir_plugin.storage.values import PICTURES_PART, stored_name, unpack_pictures


class ExampleReader:
    """Describes the examples of one clause. ``keys`` are the documents that were among them."""

    def __init__(self, context: Context, field: SearchedField, descriptors: Sequence[str]) -> None:
        self._context, self._field, self._descriptors = context, field, descriptors
        self.keys: list[DocKey] = []

    def describe(self, option: str, examples: Sequence[ExampleOptions]) -> list[Example]:
        """One example for each picture, colour or text. An error says which example it is about."""
        found: list[Example] = []
        for at, example in enumerate(examples):
            try:
                if example.color is not None:
                    found.append(ColorExample(_rgb(example.color)))
                elif example.text is not None:
                    found.append(self._words(example.text))
                else:
                    found += map(PictureExample, self._pictures(example))
            except PictureError as error:
                raise PictureError(error.cause, f"[visual.{option}[{at}]] {error}") from None
            except (UsageError, NotFoundError) as error:
                raise type(error)(f"[visual.{option}[{at}]] {error}") from None
        return found

    def _words(self, text: str) -> WordsExample:
        if not self._field.encoder:
            raise UsageError(
                "words need the neural descriptor, with one encoder in every index that is searched; "
                "run `cbir reindex INDEX --descriptors default,neural`"
            )
        self._context.check_access()
        plain = " ".join(text.encode(errors="replace").decode().split())
        vector = Encoder(self._field.encoder, self._context.settings).words(plain, self._context.deadline)
        return WordsExample(vector, self._field.encoder)

    def _pictures(self, example: ExampleOptions) -> list[Description]:
        if example.crop:
            check_crop(example.crop)
        if example.doc_id is not None:
            return self._document(example, example.doc_id)
        self._context.check_access()
        if example.image is not None:
            return [self._describe(inline_bytes(example.image.strip()), example)]
        try:
            return [self._read(self._context.resources.query_reader, example.url or "", None, example)]
        except PictureError as error:
            if error.cause is not Cause.NOT_ALLOWED:
                raise
            raise PictureError(
                error.cause,
                "searches may not name this address; send the picture itself, or see --allow-query",
            ) from None

    def _document(self, example: ExampleOptions, doc_id: str) -> list[Description]:
        """Its stored descriptors where they are current; where they are not, its pictures described now."""
        name = self._field.name
        target = self._context.target.named(example.index) if example.index else self._context.target
        body = {"_source": source_names(name), "docvalue_fields": [stored_name(name, PICTURES_PART)]}
        hit = target.document(doc_id, body, example.routing)
        self.keys.append(DocKey.of(hit))

        stored = {} if example.crop else self._stored(hit)
        references = field_references(hit.get("_source", {}), name)
        if example.picture is not None:
            references = {at: text for at, text in references.items() if at == example.picture}
        if not references:
            which = "picture" if example.picture is None else f"picture {example.picture}"
            raise UsageError(f"the document [{doc_id}] has no {which} in [{name}]")
        # A crop is of one picture; otherwise a document stands for as many as there is room for.
        chosen = list(references.values())[: 1 if example.crop else 1 + self._context.spare_examples]
        self._context.count_examples(len(chosen) - 1)

        settings = self._field.indices.get(hit["_index"])
        base = settings.base if settings else None
        descriptions, failures = [], []
        for text in chosen:
            try:
                descriptions.append(
                    stored.get(reference_digest(text))
                    or self._read(self._context.resources.reader, text, base, example)
                )
            except PictureError as error:
                failures.append(error)
        if not descriptions:
            raise PictureError(failures[0].cause, f"the picture of [{doc_id}] cannot be read: {failures[0]}")
        return descriptions

    def _stored(self, hit: Json) -> dict[int, Description]:
        """The sound and complete descriptions on a hit, by their reference's digest."""
        value = hit.get("fields", {}).get(stored_name(self._field.name, PICTURES_PART), [None])[0]
        found = {}
        with suppress(CorruptDataError):
            for picture in unpack_pictures(value):
                description = Description.unpack(picture.blob)
                if set(self._descriptors) - {neural.NAME} <= set(description.names):
                    found[picture.digest] = description
        return found

    def _read(self, reader: Reader, reference: str, base: str | None, example: ExampleOptions) -> Description:
        with reader.open(reference, base=base, deadline=self._context.deadline) as data:
            return self._describe(data, example)

    def _describe(self, data: bytes, example: ExampleOptions) -> Description:
        """An example by ``_id`` never loads the network, unless it is cropped."""
        context, checkpoint = self._context, self._field.encoder
        encodes = neural.NAME in self._descriptors and (example.doc_id is None or example.crop)
        encoder = Encoder(checkpoint, context.settings) if checkpoint and encodes else None
        options: dict[str, Any] = {"crop": example.crop, "deadline": context.deadline, "is_search": True}
        return describe_with(encoder, data, self._descriptors, context.settings, **options)


def _rgb(text: str) -> tuple[int, int, int]:
    try:
        red, green, blue = (min(255, channel) for channel in ImageColor.getrgb(text.strip())[:3])
    except ValueError:
        raise UsageError(f"[{text[:40]}] is no colour; write it like #1f4e9c") from None
    return red, green, blue
