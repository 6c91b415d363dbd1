"""Augmentation and batch sampling.

This package exports nothing, so that `virtual_cameras` can be imported without torch.
"""
