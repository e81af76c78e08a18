"""Triton kernels for NVIDIA GPUs. Each file matches the function of its namesake in ops/, which defines it.

In a kernel, a capitalised name is a pointer to an array, and `plan` holds all that is known when it is compiled.
"""
