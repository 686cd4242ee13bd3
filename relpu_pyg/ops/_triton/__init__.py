"""Triton kernels. They are imported only when one is to run."""
