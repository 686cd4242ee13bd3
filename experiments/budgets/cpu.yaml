# A budget for one CPU core: enough to see each network learn, and too little to rank them.
out: runs/reproduction-cpu
budget:
  {epochs: 7, per_epoch: 40, batch_size: 1, patches: 4, inputs: poisson, optimizer: muon, lr: 0.003, lr_decay: null, clip: 0.001}
budgets:
  pucrn: {per_epoch: 20, precision: bfloat16}
  dispu: &absolute {per_epoch: 20, precision: bfloat16, lr: 0.001, model: {identity_start: true}}
  punet: *absolute
  pointnet: *absolute
  pointnet2: {<<: *absolute, model: {identity_start: true, coordinates: true}}
  pointnet2_msg: *absolute
pairs: {validation: 6}
seeds: {mpu: 3}
noise_stride: 3
generated: 8
