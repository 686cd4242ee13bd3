"""Running a function of elementwise torch operations as one loop, so that geometry is written once and is still fast.

`calling` chooses between torch and the loop. `loop` builds the loop, by running the function on the stand-ins for
tensors in `symbols`, whose arithmetic `vectors` writes as LLVM instructions. That takes some hundredths of a second
and no C++ compiler, where `torch.compile` needs one and takes half a minute.
"""

from relpu_pyg.ops.fusion.calling import Taken, fused, suits_loop, take

__all__ = ["Taken", "fused", "suits_loop", "take"]
