# The ReLPU paper's recipe: 100 epochs of Adam, on 4 shapes of 8 patches a step. It needs a GPU.
out: runs/reproduction-paper
budget: {epochs: 100, batch_size: 4, patches: 8, inputs: random, optimizer: adam, lr: 0.0005, lr_decay: 0.05}
seeds: {mpu: 3, pugcn: 3, dispu: 3, pucrn: 3}
generated: 64
