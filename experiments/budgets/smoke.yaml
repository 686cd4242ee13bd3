# Two steps of two small backbones on generated shapes, to check the setup. The figures mean nothing.
out: runs/reproduction-smoke
train: generated
test: generated
backbones: [mpu]
punets: [pointnet]
budget: {epochs: 1, per_epoch: 2, batch_size: 1, patches: 1}
seeds: {mpu: 2}
generated: 1
