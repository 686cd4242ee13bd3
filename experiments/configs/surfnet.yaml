# The recipe of relpu-surfnet, whose stages are in MODEL_CARD.md:
#   relpu train --cfg experiments/configs/surfnet.yaml --data FOLDER_OF_MESHES
out: runs/relpu-surfnet
model: {name: surfnet, mode: parallel}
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
  shapes: 900
epochs: 44
epoch_steps: 500
batch_size: 3
optimizer: muon
lr: 0.0025
weight_decay: 0.02
card:
  license: MIT
  data: Generated shapes and 381 openly licensed meshes, credited in MODEL_CARD.md and SOURCES.tsv beside this file.
