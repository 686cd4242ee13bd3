"""The tables and figures of the ReLPU and PU-Net papers, on any data and at any budget."""

from reproduction.plan import Budget, Plan, Run
from reproduction.report import reproduce

__all__ = ["Budget", "Plan", "Run", "reproduce"]
