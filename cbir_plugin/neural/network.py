"""A SigLIP, CLIP or DINOv2 checkpoint, run by PyTorch. Only the encoder's own process imports this."""

import contextlib
import gc
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image

from cbir_plugin.errors import UsageError

_CPU_BATCH = 8
_GPU_BATCH = 64
_ROWS_AT_ONCE = 784  # What oneDNN lays the weights out for: four pictures of 196 patches.


class _HalfLinear(torch.nn.Module):  # type: ignore[misc]
    """A linear layer in bfloat16, with its weights laid out for oneDNN.

    The sums between layers stay in float32. In bfloat16 they would cost 0.003 of the cosine.
    """

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.data.bfloat16(), _ROWS_AT_ONCE)
        self._bias = None if layer.bias is None else layer.bias.data.bfloat16()

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(rows.bfloat16(), self._weight, self._bias, "none", [], "")


class Network:
    """Gives vectors of length 1. Each side is made ready when it is first used, and threads may share it."""

    def __init__(self, folder: Path) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._folder = folder
        self._options: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
        self._device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        self._model = self._load().to(self._device)
        self._processor = transformers.AutoImageProcessor.from_pretrained(folder, **self._options)
        self._ready: set[str] = set()
        self._lock = threading.Lock()

    def _load(self) -> Any:
        """The weights are mapped from their file, so only those that are used take memory."""
        model, report = transformers.AutoModel.from_pretrained(
            self._folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **self._options
        )
        if report["missing_keys"]:
            raise ValueError(f"it lacks the weights {min(report['missing_keys'])}")
        return model

    def batch_size(self, fair_share: int) -> int:
        """How many pictures to take, when sharing them among the cores would give each ``fair_share``."""
        return min(fair_share, _CPU_BATCH) if self._device.type == "cpu" else _GPU_BATCH

    def encode(self, subjects: Sequence[Any], threads: int) -> NDArray[np.float32]:
        """The vectors of some pictures or of some texts, on this many of the processor's threads."""
        torch.set_num_threads(threads)
        return self._words(subjects) if isinstance(subjects[0], str) else self._pictures(subjects)

    def _pictures(self, images: Sequence[Image.Image]) -> NDArray[np.float32]:
        inputs = self._processor(images=list(images), return_tensors="pt")
        return self._run("vision_model", getattr(self._model, "get_image_features", self._model), inputs)

    def _words(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Raises UsageError for a text that is longer than the network can read."""
        most = self._model.config.text_config.max_position_embeddings
        # SigLIP was trained on lower case, padded to its full length and with no mask.
        tokens = self._tokenizer([text.lower() for text in texts], padding="max_length", max_length=most)
        if (longest := max(map(len, tokens["input_ids"]))) > most:
            raise UsageError(f"the words make {longest} tokens, and this encoder reads at most {most}")
        inputs = {"input_ids": torch.tensor(tokens["input_ids"])}
        return self._run("text_model", self._model.get_text_features, inputs)

    @cached_property
    def _tokenizer(self) -> Any:
        return transformers.AutoTokenizer.from_pretrained(self._folder, **self._options)

    def _run(self, side: str, features: Any, inputs: Any) -> NDArray[np.float32]:
        on_cpu = self._device.type == "cpu"
        with self._lock:
            if side not in self._ready and on_cpu and _has_fast_bfloat16():
                # The float32 weights are read through a mapping of their own, which ends with `spare`.
                spare = self._load()
                getattr(self._model, side, self._model).encoder = _halved(getattr(spare, side, spare).encoder)
                del spare
                gc.collect()
            self._ready.add(side)
        precision = contextlib.nullcontext() if on_cpu else torch.autocast(self._device.type, torch.float16)
        with torch.inference_mode(), precision:
            found = features(**{name: value.to(self._device) for name, value in inputs.items()})
            return torch.nn.functional.normalize(found.pooler_output.float()).cpu().numpy()


def _has_fast_bfloat16() -> bool:
    """Where the processor has no instructions for it, bfloat16 is slower than float32."""
    return torch.backends.mkldnn.is_available() and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _halved(module: torch.nn.Module) -> torch.nn.Module:
    """The module with its linear layers in bfloat16, and with nothing left in the mapped file."""
    if isinstance(module, torch.nn.Linear):
        return _HalfLinear(module)
    for parameter in module.parameters(recurse=False):
        parameter.data = parameter.data.clone()
    for name, child in module.named_children():
        setattr(module, name, _halved(child))
    return module
