"""Triton kernels. They are imported only when the `triton` back end is chosen."""
