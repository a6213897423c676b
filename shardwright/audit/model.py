"""A Hugging Face image model: finding its files, and embedding images with it. Only this module needs the extra."""

import hashlib
import importlib.util
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shardwright.errors import BuildFailure, ShardwrightError

# All that is downloaded or read. Pickled weights and a repository's Python files can run code, and are never fetched.
_FILES = ("config.json", "preprocessor_config.json", "processor_config.json", "model*.safetensors*")
# Raise this with any change that alters an embedding, so that no cache mixes two methods.
_REVISION = b"1"


def _download(name: str, revision: str | None) -> str:
    from huggingface_hub import errors, snapshot_download

    try:
        return str(snapshot_download(name, revision=revision, allow_patterns=list(_FILES)))
    except (errors.HFValidationError, errors.RepositoryNotFoundError):
        raise ShardwrightError(
            f"--model {name!r} is no folder, and no model that Hugging Face lets you have. Check the name, as in "
            "facebook/dinov2-small, and for a private model set HF_TOKEN."
        ) from None
    except OSError as error:
        raise BuildFailure(f"--model {name!r} could not be downloaded: {error}") from error


@dataclass(frozen=True)
class Model:
    name: str  # on the hub, or an absolute folder
    revision: str | None  # the hub's commit, so that every worker loads the same weights
    digest: str  # of the files' content, which names the model's cache

    @classmethod
    def find(cls, given: str) -> Self:
        if missing := [name for name in ("torch", "torchvision", "transformers") if not importlib.util.find_spec(name)]:
            raise ShardwrightError(
                f"--model needs the extra `audit`, and {missing[0]} is not installed. Add it with "
                "`pip install torch torchvision transformers`, or give your own --embeddings or --predictions."
            )
        local = os.path.isdir(os.path.expanduser(given))
        folder = Path(os.path.abspath(os.path.expanduser(given)) if local else _download(given, None))
        if not any(folder.glob("model*.safetensors")):
            raise ShardwrightError(
                f"--model {given!r} has no model.safetensors. Other weight files can run code, and are not loaded. "
                "Save the model with `save_pretrained`, or choose another."
            )
        digest = hashlib.sha256(_REVISION)
        for path in sorted(path for pattern in _FILES for path in folder.glob(pattern)):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return cls(str(folder) if local else given, None if local else folder.name, digest.hexdigest()[:32])


class Embedder:
    """A loaded model."""

    def __init__(self, model: Model, threads: int | None) -> None:
        import safetensors
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        if threads:
            torch.set_num_threads(threads)
        folder = _download(model.name, model.revision) if model.revision else model.name
        safely = {"trust_remote_code": False, "local_files_only": True}
        try:
            network, loading = transformers.AutoModel.from_pretrained(
                folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **safely
            )
            self._processor = transformers.AutoImageProcessor.from_pretrained(folder, **safely)
        except (OSError, ValueError, ImportError, safetensors.SafetensorError) as error:
            cause = "it needs code of its own, which is never run" if "custom code" in str(error) else str(error)
            raise ShardwrightError(
                f"--model {model.name!r} does not load as an image model: {' '.join(cause.split())}"
            ) from error
        # transformers fills in missing weights at random. A classifier's checkpoint often lacks the pooler alone.
        missing = sorted(loading["missing_keys"])
        if needed := [name for name in missing if not name.startswith("pooler.")]:
            raise ShardwrightError(f"--model {model.name!r} lacks weights that it needs, such as {needed[0]!r}.")
        self._name, self._pooled = model.name, not missing
        self._network = network.to("cuda" if torch.cuda.is_available() else "cpu").eval()

    def embed(self, images: Sequence[Image.Image]) -> NDArray[np.float32]:
        """The model's pooled output, or else its class token."""
        import torch

        inputs = self._processor(images=list(images), return_tensors="pt").to(self._network.device)
        with torch.inference_mode():
            # A model of images and text, such as CLIP, embeds images alone through a method of its own.
            output = getattr(self._network, "get_image_features", self._network)(**inputs)
        vectors = output.get("pooler_output") if self._pooled else None
        if vectors is None:
            vectors = output["last_hidden_state"][:, 0]
        return np.asarray(vectors.flatten(1).cpu().numpy(), np.float32)
