"""Message-passing layers and losses."""

from relpu_pyg.nn.aggregation import FixedDegreeAggregation

__all__ = ["FixedDegreeAggregation"]
