# What one CPU core can do in under an hour. The tables in docs/reproduction.md come from it.
out: runs/reproduction-cpu
budget: {epochs: 1, per_epoch: 400, batch_size: 1, patches: 1, inputs: poisson, optimizer: muon, lr: 0.003, lr_decay: null, clip: 1.0}
budgets:
  mpu: {patches: 2}
  pugcn: {per_epoch: 150}
  dispu: {per_epoch: 250}
  pucrn: {per_epoch: 50}
  pointnet: {lr: 0.002}
  pointnet2: {lr: 0.002}
  pointnet2_msg: {lr: 0.002}
  punet: {lr: 0.002}
seeds: {mpu: 3}
noise_stride: 3
generated: 8
