# The queue behind the shipped weights of the published backbones: about 8 hours of one core with bfloat16.
#   python experiments/reproduce.py --cfg shipped.yaml --train FOLDER_OF_MESHES --only training
out: runs/reproduction-shipped
weights: experiments/weights
backbones: [mpu, pugcn, dispu, pucrn, punet]
seeds: {mpu: 3}
pairs:
  generated: 600
  # Furniture is most of the meshes, and has many hidden faces, so it is drawn less often than its number.
  shares:
    "sh3d*": 0.06
    "scopia*": 0.02
    "kator*": 0.02
    "ycb*": 0.08
    "unitree*": 0.08
    "soarm*": 0.04
    "stein*": 0.12
    "myo*": 0.04
    "danish*": 0.04
    "generated*": 0.5
  noise: [0.001, 0.02]
  noisy: 0.12
  validation: 40
budget:
  epochs: 14
  per_epoch: 500
  batch_size: 1
  patches: 8
  inputs: {poisson: 0.88, random: 0.12}
  optimizer: muon
  lr: 0.004
  lr_decay: null
  weight_decay: 0.05
  # Below every step's gradient norm, so that each shape counts the same. Noisy and thin ones would otherwise lead.
  clip: 0.001
  # On validation shapes, 0.025 and 0.075 lowered MPU's p2f by a tenth and a quarter. The second cost 1% in cd_raw.
  plane_weight: 0.05
budgets:
  pucrn: {precision: bfloat16, lr: 0.003, epochs: 28, per_epoch: 220}
  # These predict absolute coordinates. Weight decay would wear down the weights that carry those through.
  dispu: {precision: bfloat16, lr: 0.0015, weight_decay: 0.0, epochs: 28, per_epoch: 200, model: {identity_start: true}}
  punet: &punet
    {precision: bfloat16, lr: 0.001, weight_decay: 0.0, plane_weight: 0.0, per_epoch: 250, model: {identity_start: true}}
  pointnet: &baseline {<<: *punet, per_epoch: 120}
  pointnet2: {<<: *baseline, model: {identity_start: true, coordinates: true}}
  pointnet2_msg: *baseline
card:
  license: MIT
  data: Generated shapes and 381 openly licensed meshes, credited in MODEL_CARD.md and SOURCES.tsv beside the shipped weights.
