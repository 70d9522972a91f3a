"""The options of the ``visual`` and ``hybrid`` clauses, checked."""

from typing import Annotated, Any, Self

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from cbir_plugin.errors import UsageError
from cbir_plugin.json_text import as_list
from cbir_plugin.ranking.fusion import COMBINATIONS, NORMALIZATIONS, Fusion

DEFAULT_K = 200
_LONGEST_TEXT = 1000
NAMED_FUSIONS = {"score": Fusion("max"), "rrf": Fusion("rrf", "rrf")} | {
    name: Fusion(name) for name in NORMALIZATIONS if name != "rrf"
}
DEFAULT_FUSION = "score"


Weight = Annotated[float, Field(ge=0, le=1e9)]
Queries = Annotated[list[dict[str, Any]], BeforeValidator(as_list)]


class _Options(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_options(cls, given: Any) -> Any:
        known = option_names(cls)
        if not isinstance(given, dict):
            raise ValueError(f"must be an object with some of: {', '.join(known)}")
        if unknown := [name for name in given if name not in known]:
            raise ValueError(f"has no option [{unknown[0][:100]}]; it takes: {', '.join(known)}")
        return {name: value for name, value in given.items() if value is not None}


def option_names(model: type[BaseModel]) -> list[str]:
    """The names by which a request gives a model's options."""
    names: list[str] = []
    for name, info in model.model_fields.items():
        alias = info.validation_alias
        names += map(str, alias.choices) if isinstance(alias, AliasChoices) else [str(alias or name)]
    return names


class ExampleOptions(_Options):
    """One picture, colour or text to compare with."""

    image: str | None = None
    url: str | None = None
    color: str | None = None
    text: str | None = None
    doc_id: str | None = Field(default=None, alias="_id", min_length=1)
    index: str | None = Field(default=None, alias="_index")
    routing: str | None = Field(default=None, validation_alias=AliasChoices("routing", "_routing"))
    picture: int | None = Field(default=None, ge=0)
    crop: tuple[float, float, float, float] | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (
            sum(source is not None for source in (self.image, self.url, self.color, self.text, self.doc_id))
            != 1
        ):
            raise ValueError("needs exactly one of: image, url, color, text, _id")
        if self.doc_id is None and (self.index, self.routing, self.picture) != (None, None, None):
            raise ValueError("takes _index, routing and picture only with _id")
        if self.crop is not None and (self.color, self.text) != (None, None):
            raise ValueError("cannot crop a color or a text")
        if self.text is not None and not 0 < len(self.text.strip()) <= _LONGEST_TEXT:
            raise ValueError(f"needs a text of 1 to {_LONGEST_TEXT} characters that is not blank")
        return self


_ExampleList = Annotated[list[ExampleOptions], BeforeValidator(as_list)]


class Clause(_Options):
    """What both clauses take."""

    filter: Queries = Field(default_factory=list)
    boost: Weight = 1
    name: str | None = Field(default=None, alias="_name")


class Visual(Clause):
    like: _ExampleList = Field(min_length=1)
    unlike: _ExampleList = Field(default_factory=list)
    field: str | None = None
    k: int | None = Field(default=None, ge=1)
    min_similarity: float = Field(0, ge=0, le=1)
    weights: dict[str, Weight] | None = None
    include: bool = False
    exact: bool = False
    diffuse: bool = True
    breakdown: bool = False


class _Parameters(_Options):
    weights: list[Weight] | None = None
    rank_constant: int | None = Field(default=None, ge=1, le=10_000)


class _Stage(_Options):
    technique: str | None = None
    parameters: _Parameters = _Parameters()
    rank_constant: int | None = Field(default=None, ge=1, le=10_000)


class FusionOptions(_Options):
    """The ``fusion`` object of OpenSearch's own hybrid query."""

    normalization: _Stage = _Stage()
    combination: _Stage = _Stage()
    window_size: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _known_techniques(self) -> Self:
        for stage, known in ((self.normalization, NORMALIZATIONS), (self.combination, COMBINATIONS)):
            if stage.technique not in (None, *known):
                raise ValueError(f"has no technique [{stage.technique}]; it takes: {', '.join(known)}")
        return self

    @property
    def method(self) -> Fusion:
        by_rank = self.combination.technique == "rrf"
        constant = self.normalization.parameters.rank_constant or self.combination.rank_constant
        return Fusion(
            self.normalization.technique or ("rrf" if by_rank else "min_max"),
            self.combination.technique or "arithmetic_mean",
            constant or self.combination.parameters.rank_constant or Fusion.rank_constant,
        )


def _named_fusion(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    if given not in NAMED_FUSIONS:
        raise ValueError(f"must be an object, or one of: {', '.join(NAMED_FUSIONS)}")
    fusion = NAMED_FUSIONS[given]
    return {
        "normalization": {"technique": fusion.normalization},
        "combination": {"technique": fusion.combination},
    }


class Hybrid(Clause):
    queries: Queries = Field(min_length=1, max_length=16)
    weights: list[Weight] | None = None
    fusion: Annotated[FusionOptions, BeforeValidator(_named_fusion)] = FusionOptions.model_validate(
        _named_fusion(DEFAULT_FUSION)
    )
    pagination_depth: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _one_weight_a_query(self) -> Self:
        if len(self.shares) != len(self.queries) or not any(self.shares):
            raise ValueError(f"needs {len(self.queries)} weights, one for each of its queries, not all 0")
        return self

    @property
    def shares(self) -> list[float]:
        for weights in (self.weights, self.fusion.combination.parameters.weights):
            if weights is not None:
                return weights
        return [1] * len(self.queries)

    @property
    def depth(self) -> int:
        return self.fusion.window_size or self.pagination_depth or DEFAULT_K


def parse[Parsed: Clause](kind: type[Parsed], given: Any) -> Parsed:
    """A clause's options, or a UsageError that names the first mistake and where it is."""
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
        reason = "is required" if first["type"] == "missing" else first["msg"].removeprefix("Value error, ")
        raise UsageError(f"[{kind.__name__.lower()}{place}] {reason[0].lower()}{reason[1:]}") from None
