# The recipe that grows relpu-surfnet for real scenes, from weights of surfnet.yaml. MODEL_CARD.md has the stages.
#   relpu train --cfg experiments/configs/surfnet-scenes.yaml --warm_start WEIGHTS --data FOLDER_OF_MESHES_AND_SCANS
out: runs/relpu-surfnet-scenes
model: {name: surfnet, mode: parallel}
scans:
  mesh_shares:
    "sh3d*": 0.04
    "scopia*": 0.02
    "kator*": 0.01
    "ycb*": 0.05
    "unitree*": 0.05
    "soarm*": 0.03
    "stein*": 0.08
    "myo*": 0.03
    "danish*": 0.045
    # The real scans. Those with plants are drawn most, since they are least like the meshes.
    "als_*": 0.11
    "forest_*": 0.045
    "tls_*": 0.03
    "ouster*": 0.025
    "rgbd_*": 0.025
    "indoor_*": 0.015
    "range_*": 0.01
  shape_shares: {organic: 0.2, cad: 0.1, scene: 0.025, clutter: 0.06}
  shapes: 600
  sensor:
    whole: [350, 4500]
    # The real scans bring random and uneven samples of their own.
    patterns: {even: 0.6, half: 0.03, random: 0.11, uneven: 0.02, lines: 0.18, raster: 0.06}
    noisy: 0.34
    rough: 0.18
  validation: 48
epochs: 22
epoch_steps: 250
batch_size: 6
optimizer: muon
lr: 0.0011
cooldown: 1.0
weight_decay: 0.02
card:
  license: MIT
  data: Generated shapes, 381 openly licensed meshes and 11 openly licensed scans, credited in MODEL_CARD.md and SOURCES.tsv beside this file.
