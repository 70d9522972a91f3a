"""The settings of a process. Flags, ``CBIR_*`` variables and the TOML file all derive from one table."""

import json
import os
import tomllib
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, get_origin

from cbir_plugin.errors import UsageError

MEGABYTE = 1 << 20
DEFAULT_ENCODER = "google/siglip2-base-patch16-224"
_ENGINE_VARIABLES = ("url", "username", "password")


def _about(text: str, **constraints: float) -> dict[str, Any]:
    return {"description": text, **constraints}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What a command, the proxy or a library call may do, and its limits."""

    url: str = field(default="http://127.0.0.1:9200", repr=False, metadata=_about("The engine's address."))
    username: str | None = field(default=None, metadata=_about("User name for the engine."))
    password: str | None = field(default=None, repr=False, metadata=_about("Password for the engine."))
    token: str | None = field(default=None, repr=False, metadata=_about("Bearer token for the engine."))
    ca_cert: Path | None = field(
        default=None, metadata=_about("CA bundle that signs the engine's certificate.")
    )
    client_cert: Path | None = field(default=None, metadata=_about("Client certificate for the engine."))
    client_key: Path | None = field(default=None, metadata=_about("Key of the client certificate."))
    engine_timeout: float = field(default=300, metadata=_about("Seconds to wait for the engine.", gt=0))

    allow: tuple[str, ...] = field(
        default=("public",),
        metadata=_about("Where documents' pictures may be read: a folder, a URL prefix or 'public'."),
    )
    allow_query: tuple[str, ...] = field(default=(), metadata=_about("The same, for addresses in searches."))
    allow_encoder: tuple[str, ...] = field(
        default=(DEFAULT_ENCODER,), metadata=_about("A network that may be loaded: a name or a folder.")
    )
    fetch_headers: dict[str, dict[str, str]] = field(
        default_factory=dict, repr=False, metadata=_about("Headers to send, by picture host.")
    )
    fetch_timeout: float = field(default=30, metadata=_about("Seconds for one whole fetch.", gt=0))
    fetch_per_host: int = field(default=64, metadata=_about("Fetches at once from one host.", gt=0))
    max_picture_bytes: int = field(default=1024 * MEGABYTE, metadata=_about("Largest picture file.", gt=0))
    max_picture_pixels: int = field(default=250_000_000, metadata=_about("Most pixels in a picture.", gt=0))
    picture_memory: int = field(
        default=256 * MEGABYTE,
        metadata=_about("Bytes for pictures in flight; a larger picture runs alone.", gt=0),
    )

    batch_size: int = field(default=500, metadata=_about("Documents in a backfill batch.", gt=0, le=10_000))
    rate: float | None = field(default=None, metadata=_about("Most documents a second in a backfill.", gt=0))
    jobs: int | None = field(default=None, metadata=_about("Cores to describe on; all by default.", gt=0))
    write_mode: Literal["keep-version", "keep-bytes", "update"] = field(
        default="keep-version", metadata=_about("How a backfill writes: keep-version, keep-bytes or update.")
    )
    write_budget: float = field(default=8, metadata=_about("Seconds a write may wait for pictures.", ge=0))

    host: str = field(default="127.0.0.1", metadata=_about("Address that the proxy listens on."))
    port: int = field(default=9201, metadata=_about("Port that the proxy listens on.", ge=0, le=65535))
    workers: int | None = field(
        default=None, metadata=_about("Proxy processes; by default one a core, at most 8.", gt=0)
    )
    threads: int = field(default=32, metadata=_about("Visual searches that a process ranks at once.", gt=0))
    client_timeout: float = field(default=30, metadata=_about("Seconds that a caller may stall.", gt=0))
    shutdown_timeout: int = field(
        default=60, metadata=_about("Seconds that requests may go on after SIGTERM.", ge=0)
    )
    tls_cert: Path | None = field(default=None, metadata=_about("Certificate for serving HTTPS."))
    tls_key: Path | None = field(default=None, metadata=_about("Key of that certificate."))

    max_body_bytes: int = field(default=100 * MEGABYTE, metadata=_about("Largest request body.", gt=0))
    max_held_bytes: int = field(
        default=1024 * MEGABYTE, metadata=_about("Most bytes of large bodies in a proxy process.", gt=0)
    )
    max_nodes: int = field(default=250_000, metadata=_about("Most JSON values in a visual search.", gt=0))
    max_examples: int = field(default=32, metadata=_about("Most examples in one search.", gt=0))
    max_k: int = field(default=2000, metadata=_about("Largest k or pagination_depth.", gt=0, le=10_000))
    max_depth: int = field(
        default=100, metadata=_about("Deepest JSON nesting of a visual search.", gt=0, le=200)
    )
    exact_limit: int = field(default=100_000, metadata=_about("Most documents that 'exact' ranks.", gt=0))
    scan_budget: int = field(default=30_000, metadata=_about("Codes that a search compares.", gt=0))
    search_timeout: float = field(default=30, metadata=_about("Seconds for one visual search.", gt=0))

    @property
    def cores(self) -> int:
        return self.jobs or os.process_cpu_count() or 1

    @classmethod
    def load(cls, config: Path | None = None, **given: Any) -> Settings:
        """Settings from ``given``, then the environment, then the TOML file, then the defaults.

        The file is ``config``, or the one that ``CBIR_CONFIG`` names.
        """
        from pydantic import TypeAdapter, ValidationError

        path = config or os.environ.get("CBIR_CONFIG")
        values = (_from_file(Path(path)) if path else {}) | _from_environment() | given
        if unknown := sorted(values.keys() - {setting.name for setting in fields(cls)}):
            raise UsageError(f"unknown setting {unknown[0]!r}; docs/commands.md lists the settings")
        values |= {name: [values[name]] for name in _LISTS if isinstance(values.get(name), str)}
        try:
            return TypeAdapter(cls).validate_python(values)
        except ValidationError as error:
            first = error.errors()[0]
            raise UsageError(f"setting {first['loc'][0]!r}: {first['msg']}") from None


DEFAULT_SETTINGS = Settings()
_LISTS = [setting.name for setting in fields(Settings) if get_origin(setting.type) is tuple]


def _from_file(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read the settings file {path} as UTF-8 TOML: {error}") from None
    return {name.replace("-", "_"): value for name, value in table.items()}


def _from_environment() -> dict[str, Any]:
    values: dict[str, Any] = {}
    for setting in fields(Settings):
        variable = f"CBIR_{setting.name.upper()}"
        text = os.environ.get(variable)
        if not text and setting.name in _ENGINE_VARIABLES:
            text = os.environ.get(f"OPENSEARCH_{setting.name.upper()}")
        if not text:
            continue
        if setting.name in _LISTS:
            values[setting.name] = [part.strip() for part in text.split(",")]
        elif get_origin(setting.type) is dict:
            try:
                values[setting.name] = json.loads(text)
            except ValueError as error:
                raise UsageError(f"{variable} must hold a JSON object: {error}") from None
        else:
            values[setting.name] = text
    return values
