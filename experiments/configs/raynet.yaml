# The recipe of relpu-raynet, whose stages are in MODEL_CARD.md:
#   relpu train --cfg experiments/configs/raynet.yaml --data FOLDER_OF_SWEEPS
out: runs/relpu-raynet
model: {name: raynet, mode: parallel}
sweeps: {simulated: 0.5, validation: 96}
epochs: 21
epoch_steps: 1000
batch_size: 4
optimizer: muon
lr: 0.003
weight_decay: 0.02
card:
  license: MIT
  data: Simulated sweeps and 16 openly licensed real ones, credited in MODEL_CARD.md beside this file.
