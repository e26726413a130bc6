"""Attention, and the layers and models made of it, for PyTorch. docs/attention.md is the tour.

Shapes are given in these letters: B batch, T queries, S keys, H query heads, G key/value heads, D head width,
E model width, V vocabulary.
"""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError("regard.nn needs PyTorch: install regard with its `train` extra", name="torch")

from regard.nn.core import attention, attention_weights

__all__ = [
    "attention",
    "attention_weights",
]
