"""Real checkpoints are downloaded once. A tiny random CLIP serves where meaning plays no part."""

import string

import pytest

from cbir_plugin.admin.enable import enable
from cbir_plugin.engine.connection import HttpEngine
from cbir_plugin.importing.indexing import import_folder
from cbir_plugin.local.samples import write_samples
from cbir_plugin.settings import Settings

pytest.importorskip("torch", reason="the neural extra is not installed")


def _write_clip(folder, seed):
    import torch
    import transformers

    torch.manual_seed(seed)
    pieces = [letter + end for letter in string.ascii_lowercase for end in ("", "</w>")]
    vocabulary = {piece: at for at, piece in enumerate([*pieces, "<|startoftext|>", "<|endoftext|>"])}
    tower = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = {"vocab_size": len(vocabulary), "bos_token_id": len(pieces), "eos_token_id": len(pieces) + 1}
    config = transformers.CLIPConfig(
        text_config=tower | text,
        vision_config=tower | {"image_size": 64, "patch_size": 16},
        projection_dim=48,
    )
    transformers.CLIPModel(config).save_pretrained(folder)
    transformers.CLIPTokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)
    sizes = '"size": {"shortest_edge": 64}, "crop_size": {"height": 64, "width": 64}'
    (folder / "preprocessor_config.json").write_text(
        f'{{"image_processor_type": "CLIPImageProcessor", {sizes}}}'
    )
    return str(folder)


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return _write_clip(tmp_path_factory.mktemp("clip"), 0)


@pytest.fixture(scope="session")
def other_clip(tmp_path_factory):
    return _write_clip(tmp_path_factory.mktemp("clip"), 1)


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    """The demo's real photos, in one folder a subject."""
    folder = tmp_path_factory.mktemp("samples")
    write_samples(folder)
    return folder


@pytest.fixture(scope="module")
def prints(client, engine_url, module_index_name, samples):
    """The samples in an index, described with the default encoder."""
    settings = Settings(url=engine_url, allow=(str(samples),))
    engine = HttpEngine(settings)
    import_folder(engine, samples, module_index_name, metadata=samples / "catalogue.csv")
    options = {"base": str(samples), "descriptors": ["default", "neural"], "settings": settings}
    assert enable(engine, module_index_name, "image", **options).pictures_read == 156
    return module_index_name
