"""A checkpoint's files: finding or downloading them, and their digest."""

import hashlib
import json
from importlib.util import find_spec
from pathlib import Path

from cbir_plugin.errors import EncoderError
from cbir_plugin.neural.families import FAMILIES

_WEIGHTS = "model*.safetensors"
_FILES = (_WEIGHTS, "model.safetensors.index.json", "config.json", "preprocessor_config.json")
_TOKENIZER_FILES = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"),
    *("vocab.json", "merges.txt", "spiece.model"),
)


def require_extra() -> None:
    if not all(map(find_spec, ("torch", "transformers", "huggingface_hub"))):
        raise EncoderError(
            'the neural descriptor needs its extra: in the project\'s folder, pip install ".[neural]"'
        )


def canonical(name: str) -> str:
    """A folder as its absolute path, and a name on Hugging Face as it is."""
    folder = Path(name).expanduser()
    return str(folder.absolute()) if folder.is_dir() or name.startswith((".", "~")) else name


def locate(name: str, revision: str | None = None) -> Path:
    """The checkpoint's folder. One that is not cached is downloaded, with progress on stderr."""
    if Path(name).is_absolute():
        if not Path(name).is_dir():
            raise EncoderError(f"the encoder's folder {name} does not exist")
        return Path(name)
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, "model.safetensors", revision=revision) if revision else None
    if isinstance(cached, str) and (Path(cached).parent / "preprocessor_config.json").exists():
        return Path(cached).parent
    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=[*_FILES, *_TOKENIZER_FILES]))
    except Exception as error:  # The hub's client raises errors of many classes.
        cause = str(error).strip().partition("\n")[0]
        raise EncoderError(f"the encoder {name} is no folder, and cannot be downloaded: {cause}") from None


def examine(folder: Path, name: str) -> tuple[str, str]:
    """The family and the digest of the checkpoint in a folder."""
    if not any(folder.glob(_WEIGHTS)):
        raise EncoderError(
            f"the encoder {name} has no model.safetensors; other formats can run code, so none is read"
        )
    digest = hashlib.sha256()
    try:
        family = json.loads((folder / "config.json").read_bytes())["model_type"]
        if family not in FAMILIES:
            raise EncoderError(
                f"the encoder {name} is of the type {family}; these run: {', '.join(FAMILIES)}"
            )
        for file in _files(folder):
            with file.open("rb") as stream:
                digest.update(file.name.encode() + hashlib.file_digest(stream, "sha256").digest())
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise EncoderError(f"the encoder {name} is damaged: {error!r}") from None
    return family, digest.hexdigest()


def stamp(folder: Path) -> list[tuple[int, int, int]] | None:
    """A value that changes when any of a checkpoint's files does. It costs far less than the digest."""
    try:
        return [(each.st_ino, each.st_size, each.st_mtime_ns) for each in map(Path.stat, _files(folder))]
    except OSError:
        return None


def _files(folder: Path) -> list[Path]:
    return sorted({file for pattern in (*_FILES, *_TOKENIZER_FILES) for file in folder.glob(pattern)})
