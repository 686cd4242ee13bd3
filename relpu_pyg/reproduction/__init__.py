"""The tables and figures of the ReLPU and PU-Net papers, on any data and at any budget."""

from relpu_pyg.reproduction.plan import Budget, Plan, Run
from relpu_pyg.reproduction.report import reproduce

__all__ = ["Budget", "Plan", "Run", "reproduce"]
