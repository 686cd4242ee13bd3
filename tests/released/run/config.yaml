out: run
model:
  name: mpu
  mode: parallel
  ratio: 4
  width: 0.06
init: null
warm_start: null
scans:
  meshes: null
  mesh_shares:
    '*': 0.5
  shape_shares:
    organic: 0.3
    cad: 0.16
    scene: 0.04
  shapes: 800
  sensor:
    points: 700
    whole:
    - 400
    - 6000
    patterns: null
    noisy: 0.27
    noise:
    - 0.02
    - 0.6
    partial: 0.06
    outliers: 0.03
    max_gap: 48.0
  thinning:
  - 6
  - 48
  validation: 48
pairs:
  dataset: pairs.h5
  root: datasets
  points: 2048
  shapes: 256
  inputs: poisson
  patches: null
  noise: 0.0
  per_epoch: null
  validation: 16
test:
  inputs: null
  truths: null
  meshes: null
  points: 2048
  noise: 0.0
  disks: false
epochs: 1
epoch_steps: 250
batch_size: 1
optimizer: adam
lr: 0.0005
lr_decay: 0.05
weight_decay: 0.0
clip: .inf
seed: 0
accelerator: cpu
devices: 1
num_nodes: 1
workers: 0
tensorboard: false
card: {}
