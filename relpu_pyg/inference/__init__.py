"""Upsampling whole clouds, files and folders."""

from relpu_pyg.inference.upsampler import Upsampler, upsample

__all__ = ["Upsampler", "upsample"]
