"""Triton kernels for NVIDIA GPUs. attention.py, norm.py and activation.py are defined by their namesakes in ops/.

In a kernel, a capitalised name is a pointer to an array, and `plan` holds all that is known when it is compiled.
"""
