"""Stored pairs of sparse and dense clouds for Lightning, which the published backbones train on."""

import sys
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from relpu_pyg import datasets
from relpu_pyg.models import ReLPU, describe_weights
from relpu_pyg.training.config import PairConfig, TrainConfig
from relpu_pyg.training.epochs import EpochData
from relpu_pyg.training.samples import Samples, TrainingSample, shape_weights

_ABC: dict[str, Literal["models", "patches"]] = {"abc": "models", "abc-patches": "patches"}


def lacks_pu1k(pairs: PairConfig) -> bool:
    return pairs.dataset == "pu1k" and not (Path(pairs.root) / "PU1K").exists()


def resolve(config: TrainConfig) -> TrainConfig:
    """The config as it will run: the network of `init`, the folder's name, and generated shapes if PU1K is absent."""
    pairs = config.pairs
    if pairs and lacks_pu1k(pairs):
        home = Path(pairs.root) / "PU1K"
        print(f"There is no PU1K in {home}, so this run uses generated shapes. See datasets/PU1K.md.", file=sys.stderr)
        pairs = replace(pairs, dataset="generated")
    model = describe_weights(config.init)["model"] if config.init else config.model
    out = config.out.replace("{name}", str(model.get("name"))).replace("{mode}", str(model.get("mode", "parallel")))
    return replace(config, out=out, model=model, pairs=pairs)


def load_pairs(
    pairs: PairConfig, ratio: int, columns: str | None = None
) -> tuple[datasets.Pairs, list[int], list[int]]:
    """The data set, its training rows and its validation rows. All the patches of one shape go to the same side."""
    sampling, dataset = datasets.Sampling(pairs.points, ratio), pairs.dataset
    data: datasets.Pairs
    if dataset in ("pu1k", "pu1k-patches"):
        data = datasets.PU1K(pairs.root, "train" if dataset == "pu1k" else "patches", pairs.points, ratio)
    elif dataset in _ABC:
        data = datasets.ABC(pairs.root, "train", _ABC[dataset])
    elif dataset == "generated":
        data = datasets.GeneratedPairs(pairs.shapes, pairs.root, sampling)
    elif Path(dataset).is_dir():
        data = datasets.SampledFolder(dataset, pairs.root, sampling, columns=columns)
    elif Path(dataset).is_file():
        data = datasets.Prepared(dataset)
    else:
        raise ValueError(f"{dataset!r} is not a folder, a file, pu1k, pu1k-patches, abc, abc-patches or generated")
    if pairs.generated:
        data = _with_generated(data, pairs)
    names = sorted(set(data.table.names), key=lambda name: (zlib.crc32(name.encode(errors="replace")), name))
    most = min(max(1, len(names) // 8), len(names) - 1)  # An eighth, but one at least, and never the only one.
    held_out = set(names[: min(pairs.validation, most)])
    held = np.array([name in held_out for name in data.table.names])
    return data, np.flatnonzero(~held).tolist(), np.flatnonzero(held).tolist()


def _with_generated(data: datasets.Pairs, pairs: PairConfig) -> datasets.Pairs:
    table = data.table
    sparse, dense = len(table.pos[0]), len(table.target[0])
    extra = datasets.GeneratedPairs(pairs.generated, pairs.root, datasets.Sampling(sparse, dense // sparse)).table
    joined = table._replace(
        names=[*table.names, *extra.names],
        pos=[*table.pos, *extra.pos],
        target=[*table.target, *extra.target],
        meshes=(),
    )
    return datasets.Pairs(joined)


def load_test_set(config: TrainConfig, ratio: int) -> tuple[str, datasets.Pairs]:
    """What a run is scored on, with its name: the given folders, or an official test set, or the validation shapes."""
    test, pairs = config.test, config.pairs or PairConfig("generated", shapes=32)
    if test.inputs or test.truths or test.meshes:
        if not (test.inputs and test.truths):
            raise ValueError("a test set needs both test.inputs and test.truths")
        return test.inputs, datasets.CloudFolders(test.inputs, test.truths, test.meshes, columns=config.columns)
    if pairs.dataset in ("pu1k", "pu1k-patches"):
        return f"PU1K test, {test.points} points", datasets.PU1K(pairs.root, "test", test.points)
    if pairs.dataset in _ABC:
        return f"ABC {_ABC[pairs.dataset]} test", datasets.ABC(pairs.root, "test", _ABC[pairs.dataset])
    data, _, rows = load_pairs(pairs, ratio, config.columns)
    if not rows:
        raise ValueError("there is nothing to score on: hold out validation shapes, or set test.inputs and test.truths")
    return f"validation shapes of {pairs.dataset}", data[rows]


class PatchData(EpochData):
    """Shapes cut into fresh patches in every epoch, and fixed patches of held-out shapes."""

    def __init__(self, config: TrainConfig, model: ReLPU) -> None:
        super().__init__()
        assert config.pairs
        self.config = config
        pairs, size = config.pairs, model.backbone.patch_size
        if size is None:
            raise ValueError(f"{model.config['name']} trains on simulated scans, not on stored pairs: remove `pairs`")
        data, train, val = load_pairs(pairs, model.ratio, config.columns)
        if model.mode != "baseline" and not data.table.whole:
            raise ValueError(
                f"{data.table.source} holds only patches, and mode {model.mode} needs whole shapes for its Average "
                "Segments: train it on the meshes (pairs.dataset: pu1k, or a folder), or set model.mode to baseline"
            )
        sparse, dense = len(data[0].pos), len(data[0].target)
        if dense != model.ratio * sparse:
            raise ValueError(
                f"{data.table.source} has pairs of {sparse} and {dense} points, not of ratio {model.ratio}"
            )
        patch_size = size if data.table.whole and sparse > size else None
        transform = TrainingSample(pairs, model.ratio, patch_size)
        weights = shape_weights([data.table.names[row] for row in train], pairs.shares)
        self.train = Samples(data[train], transform, config.seed, weights)
        self.epoch_size = pairs.per_epoch or len(train)
        self.val = [Samples(data[[row]], transform, seed=0)[row] for row in val]
