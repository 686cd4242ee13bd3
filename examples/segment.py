"""What pretraining gains on a small segmentation task: `python examples/segment.py [ENCODER]`.

Each point of a noisy scan is labelled by the kind of solid that it lies on: a box, a ball or a rod. Only a few scans
have labels. The same encoder is trained on them from random weights, and from the shipped upsampling weights.
"""

import sys
from typing import Any

import torch
import trimesh
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import Center, Compose, NormalizeScale, SamplePoints

from relpu_pyg import create_encoder
from relpu_pyg.transforms import Noise, RandomRotation

SOLIDS = [trimesh.creation.box((1, 1, 0.6)), trimesh.creation.icosphere(2, 0.6), trimesh.creation.cylinder(0.35, 1.7)]
POINTS_PER_SOLID = 85  # A scan then has about the 256 points of a patch, which the published encoders train on.


def scan() -> Data:
    """One of each solid, turned at random, at the corners of a triangle."""
    parts = []
    for solid, corner in zip(SOLIDS, 1.2 * torch.eye(3), strict=True):
        mesh = Data(pos=torch.tensor(solid.vertices).float(), face=torch.tensor(solid.faces).T)
        parts.append(Compose([SamplePoints(POINTS_PER_SOLID), Center(), RandomRotation()])(mesh).pos + corner)
    labels = torch.arange(len(SOLIDS)).repeat_interleave(POINTS_PER_SOLID)
    return Compose([NormalizeScale(), RandomRotation(), Noise(0.003)])(Data(pos=torch.cat(parts), y=labels))


def accuracy(name: str, pretrained: bool, seed: int, steps: int) -> float:
    """The share of the points of 30 new scans that are labelled rightly, after training on 6."""
    torch.manual_seed(seed)
    labelled, test = [scan() for _ in range(6)], Batch.from_data_list([scan() for _ in range(30)])
    encoder: Any = create_encoder(name, pretrained=pretrained)
    network = nn.Sequential(encoder, nn.BatchNorm1d(encoder.out_channels), nn.Linear(encoder.out_channels, len(SOLIDS)))
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        batch = Batch.from_data_list([RandomRotation()(data) for data in labelled])
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(batch), batch.y).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return float((network.eval()(test).argmax(1) == test.y).float().mean())


def main(name: str = "surfnet", seeds: int = 3, steps: int = 60) -> dict[str, list[float]]:
    results = {}
    for start, pretrained in ("random", False), ("pretrained", True):
        results[start] = [accuracy(name, pretrained, seed, steps) for seed in range(seeds)]
        print(f"{name}, from {start} weights:", ", ".join(f"{share:.1%}" for share in results[start]))
    return results


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "surfnet")
