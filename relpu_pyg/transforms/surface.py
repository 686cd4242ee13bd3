"""The mesh sampler, under the name by which the fine-tuning example of release 0.1.0 imports it."""

from relpu_pyg.geometry.sampling import poisson_sample

__all__ = ["poisson_sample"]
