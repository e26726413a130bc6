"""Our attention behind torch's and transformers' interfaces. docs/drop-ins.md is the manual.

Only here do masks follow torch's conventions, in which True hides a key from the module but not the function.
"""

from regard.nn.compat.functional import scaled_dot_product_attention
from regard.nn.compat.hugging_face import register_with_transformers
from regard.nn.compat.multihead import MultiheadAttention
from regard.nn.compat.swap import SwapReport, swap_attention

__all__ = [
    "MultiheadAttention",
    "SwapReport",
    "register_with_transformers",
    "scaled_dot_product_attention",
    "swap_attention",
]
