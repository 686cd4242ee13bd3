# ReLPU around MPU, with the paper's recipe.
out: runs/{name}-{mode}
model: {name: mpu, mode: parallel, ratio: 4}
sequential_first: true  # the paper fine-tunes ReLPU from ReLPU-
pairs: {dataset: pu1k, points: 2048}
epochs: 100
batch_size: 4  # shapes of 8 patches each: 32 patches
optimizer: adam
lr: 0.0005
lr_decay: 0.05
weight_decay: 0.0
clip: .inf
