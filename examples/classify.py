"""A shape classifier on an upsampling encoder: `python examples/classify.py [ENCODER]`."""

import sys
from typing import Any

import torch
import trimesh
from torch import nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import global_mean_pool
from torch_geometric.transforms import Compose, NormalizeScale, SamplePoints

from relpu_pyg import create_encoder
from relpu_pyg.transforms import Noise, RandomRotation

MESHES = [trimesh.creation.icosphere(2), trimesh.creation.cone(1, 3), trimesh.creation.torus(1, 0.25)]


def cloud(label: int) -> Data:
    """A noisy, rotated sample of one mesh. The sizes differ, so batches are ragged."""
    mesh = MESHES[label]
    data = Data(pos=torch.tensor(mesh.vertices).float(), face=torch.tensor(mesh.faces).T, y=label)
    size = int(torch.randint(48, 80, ()))
    return Compose([SamplePoints(size), NormalizeScale(), RandomRotation(), Noise(0.01)])(data)


def main(name: str = "mpu") -> float:
    torch.manual_seed(0)
    encoder: Any = create_encoder(name)
    head = nn.Sequential(nn.BatchNorm1d(encoder.out_channels), nn.Linear(encoder.out_channels, len(MESHES)))
    network = nn.ModuleList([encoder, head])
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)

    def logits(batch: Data) -> torch.Tensor:
        return head(global_mean_pool(encoder(batch.pos, batch.batch), batch.batch))

    for batch in DataLoader([cloud(i % len(MESHES)) for i in range(720)], batch_size=12):
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits(batch), batch.y).backward()
        optimizer.step()

    network.eval()
    (test,) = DataLoader([cloud(i % len(MESHES)) for i in range(60)], batch_size=60)
    accuracy = float((logits(test).argmax(1) == test.y).float().mean())
    print(f"{name}: {accuracy:.0%} of 60 new clouds classified correctly")
    return accuracy


if __name__ == "__main__":
    main(*sys.argv[1:])
