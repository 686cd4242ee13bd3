# The recipe of relpu-surfnet-fast, whose stages are in MODEL_CARD.md:
#   relpu train --cfg experiments/configs/surfnet-fast.yaml --data FOLDER_OF_MESHES
out: runs/relpu-surfnet-fast
model: {name: surfnet, mode: parallel, channels: 32, hidden: 16, depth: 1, fits: 2, k: 10, bridges: 4, anchors: 4, rounds: 1}
scans:
  # Furniture is most of the collection, and has many hidden faces, so it is drawn less often than its number.
  mesh_shares:
    "sh3d*": 0.07
    "scopia*": 0.03
    "kator*": 0.02
    "ycb*": 0.07
    "unitree*": 0.07
    "soarm*": 0.04
    "stein*": 0.11
    "myo*": 0.04
    "danish*": 0.06
  shape_shares: {organic: 0.28, cad: 0.15, scene: 0.16}
  shapes: 300
epochs: 16
epoch_steps: 500
batch_size: 2
optimizer: muon
lr: 0.005
weight_decay: 0.02
card:
  license: MIT
  data: Generated shapes and 381 openly licensed meshes, credited in MODEL_CARD.md and SOURCES.tsv beside this file.
