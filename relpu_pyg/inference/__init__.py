"""Upsampling and cleaning whole clouds, files and folders."""

from relpu_pyg.inference.upsampler import Upsampler, clean, upsample

__all__ = ["Upsampler", "clean", "upsample"]
