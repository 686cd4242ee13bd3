"""Lightning checkpoints as safetensors, so that resuming a run never unpickles anything."""

import json
from pathlib import Path
from typing import Any

from lightning.pytorch.plugins.io import CheckpointIO
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save
from torch import Tensor

from relpu_pyg._atomic import atomic_path

FORMAT_VERSION = 1


class SafeCheckpointIO(CheckpointIO):
    """Tensors go in the body of the file, and the nested structure around them in its JSON header."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        tensors: dict[str, Tensor] = {}

        def pack(value: Any) -> Any:
            if isinstance(value, Tensor):
                tensors[name := str(len(tensors))] = value.detach().cpu().contiguous().clone()
                return {"tensor": name}
            if isinstance(value, dict):  # As pairs, since JSON would turn the optimiser's integer keys into text.
                return {"items": [[key, pack(item)] for key, item in value.items()]}
            return [pack(item) for item in value] if isinstance(value, list | tuple) else value

        header = json.dumps({"format_version": FORMAT_VERSION, "state": pack(checkpoint)})
        with atomic_path(path) as scratch:
            scratch.write_bytes(save(tensors, {"relpu_pyg_run": header}))

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        try:
            with safe_open(path, "pt") as file:
                header = json.loads((file.metadata() or {})["relpu_pyg_run"])
        except (SafetensorError, KeyError) as error:
            raise ValueError(f"{path} is not a relpu-pyg training checkpoint") from error
        if header["format_version"] > FORMAT_VERSION:
            raise ValueError(f"{path} was written by a later relpu-pyg; upgrade the package to resume it")
        tensors = load(Path(path).read_bytes())  # Not mapped: Windows could not replace the file while the run lasts.

        def unpack(value: Any) -> Any:
            if isinstance(value, dict):
                return tensors[value["tensor"]] if "tensor" in value else {k: unpack(v) for k, v in value["items"]}
            return [unpack(item) for item in value] if isinstance(value, list) else value

        return unpack(header["state"])

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)
