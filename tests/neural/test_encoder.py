"""The vectors, against plain transformers in float32, and checkpoints that cannot be used."""

import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cbir_plugin.descriptors import neural
from cbir_plugin.errors import EncoderError, UsageError
from cbir_plugin.neural import files
from cbir_plugin.neural.encoder import Encoder, identify
from cbir_plugin.settings import DEFAULT_ENCODER, Settings
from tests.support.commands import alive, eventually
from tests.support.pictures import jpeg

DINO = "facebook/dinov2-small"


def encoder_of(name):
    settings = Settings(allow_encoder=(name,))
    return Encoder(identify(name, settings), settings)


def vector(encoder, data):
    section = np.frombuffer(encoder.section(encoder.pixels(data)), np.uint8)
    return neural.vectors(section[None], encoder.checkpoint.key, encoder.checkpoint.width)[0]


@pytest.mark.parametrize("name", [DEFAULT_ENCODER, DINO, "clip"])
def test_stored_vectors_are_those_of_transformers_in_float32(name, clip, samples):
    import torch
    import transformers

    encoder = encoder_of(clip if name == "clip" else name)
    folder = files.locate(encoder.checkpoint.name, encoder.checkpoint.revision)
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    photos = [file.read_bytes() for file in sorted(samples.glob("*/01.jpg"))[:6]]
    inputs = transformers.AutoImageProcessor.from_pretrained(folder)(
        [Image.open(io.BytesIO(data)) for data in photos], return_tensors="pt"
    )
    with torch.inference_mode():
        expected = getattr(model, "get_image_features", model)(**inputs).pooler_output
    with ThreadPoolExecutor(len(photos)) as threads:  # Together, they share batches.
        found = np.array(list(threads.map(lambda data: vector(encoder, data), photos)))
    assert np.vecdot(found, torch.nn.functional.normalize(expected).numpy()).min() > 0.999

    if name == DINO:
        with pytest.raises(UsageError, match="no text side"):
            encoder.words("a cat")
        return
    padding = {"padding": "max_length", "max_length": 64} if name == DEFAULT_ENCODER else {}
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(["a red cat"], return_tensors="pt", **padding)
    with torch.inference_mode():
        expected = model.get_text_features(input_ids=tokens["input_ids"]).pooler_output[0].numpy()
    assert encoder.words("A Red Cat") @ expected / np.linalg.norm(expected) > 0.999


@given(st.integers(0, 2**32), st.integers(16, 1536))
def test_a_section_keeps_its_direction_and_is_never_compared_with_another_encoders(seed, width):
    one, other = np.random.default_rng(seed).normal(size=(2, width)).astype(np.float32)
    packed = [neural.pack(each, key, 0.5) for each, key in ((one, b"aaaa"), (other, b"aaaa"), (one, b"bbbb"))]
    sections = np.array([np.frombuffer(each, np.uint8) for each in packed])
    cosine = one @ other / np.linalg.norm(one) / np.linalg.norm(other)
    assert neural.DESCRIPTOR.distance(sections[0], sections) == pytest.approx(
        [0, (1 - cosine) / 0.5, 1], abs=0.02
    )


@pytest.mark.parametrize("size", [(1, 1), (4000, 2), (3, 3000)])
def test_a_picture_of_any_shape_has_a_vector(clip, size):
    data = io.BytesIO()
    Image.new("RGB", size, "red").save(data, "PNG")
    assert np.linalg.norm(vector(encoder_of(clip), data.getvalue())) == pytest.approx(1)


def _cut_short(folder):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:50_000])


def _set(folder, **changes):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, "does not exist"),
        (_cut_short, "is damaged"),
        (lambda folder: (folder / "config.json").write_text("{"), "is damaged"),
        (lambda folder: (folder / "preprocessor_config.json").unlink(), "is damaged"),
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "can run code"),
        (lambda folder: _set(folder, model_type="bert"), "is of the type bert"),
        (lambda folder: _set(folder, model_type="dinov2"), "is damaged"),
    ],
)
def test_a_checkpoint_that_cannot_run_gets_one_line(clip, tmp_path, spoil, message):
    spoil(folder := Path(shutil.copytree(clip, tmp_path / "copy")))
    with pytest.raises(EncoderError, match=message) as caught:
        encoder_of(str(folder))
    assert "\n" not in str(caught.value)


def test_a_checkpoints_own_code_never_runs(clip, tmp_path):
    folder, mark = Path(shutil.copytree(clip, tmp_path / "copy")), tmp_path / "ran"
    (folder / "own.py").write_text(f"open({str(mark)!r}, 'w').close()\nclass Own: pass\n")
    _set(folder, auto_map={"AutoModel": "own.Own", "AutoConfig": "own.Own"})
    assert encoder_of(str(folder)).checkpoint.width == 48
    assert not mark.exists()


def test_only_an_allowed_checkpoint_with_the_recorded_digest_is_loaded(clip, other_clip, tmp_path):
    recorded = encoder_of(clip)
    with pytest.raises(EncoderError, match=r"may not load .*--allow-encoder"):
        Encoder(recorded.checkpoint, Settings())
    with pytest.raises(EncoderError, match="not the one that described this index"):
        Encoder(recorded.checkpoint, Settings(allow_encoder=(other_clip,))).load()
    moved = Encoder(
        recorded.checkpoint, Settings(allow_encoder=(str(shutil.copytree(clip, tmp_path / "a")),))
    )
    assert vector(moved, jpeg()) @ vector(recorded, jpeg()) > 0.9999


def test_a_checkpoint_that_changes_while_it_is_loaded_is_used_no_more(clip, other_clip, tmp_path):
    folder = Path(shutil.copytree(clip, tmp_path / "copy"))
    encoder = encoder_of(str(folder))
    (folder / "model.safetensors").touch()
    assert encoder.words("a cat") @ encoder_of(clip).words("a cat") > 0.9999
    shutil.copyfile(Path(other_clip, "model.safetensors"), folder / "model.safetensors")
    with pytest.raises(EncoderError, match="not the one that described this index"):
        encoder.words("a cat")


def test_a_missing_extra_is_named(clip, monkeypatch):
    monkeypatch.setattr(files, "find_spec", lambda name: None)
    with pytest.raises(EncoderError, match=r'pip install "\.\[neural\]"'):
        encoder_of(clip)


def test_the_encoders_process_is_started_again_after_it_dies(clip):
    encoder = encoder_of(clip)
    before = vector(encoder, jpeg())
    [service] = [
        each for each in alive(psutil.Process().children()) if "neural.service" in " ".join(each.cmdline())
    ]
    service.kill()
    eventually(lambda: not service.is_running())
    assert vector(encoder, jpeg()) @ before > 0.9999
