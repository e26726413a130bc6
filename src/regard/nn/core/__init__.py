"""Scaled dot-product attention: its definition, and the faster ways to the same result."""

from regard.nn.core.functions import attention, attention_weights

__all__ = ["attention", "attention_weights"]
