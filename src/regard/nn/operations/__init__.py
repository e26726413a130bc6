"""What a training step spends its time on besides attention.

Each means what its namesake in torch does. In float32 on the CPU it runs in our kernels, and otherwise,
or when torch is compiling or transforming, in torch's.
"""

from regard.nn.operations.boom import boom
from regard.nn.operations.dropout import add_dropped
from regard.nn.operations.linear import linear, multiply
from regard.nn.operations.norm import normalize

__all__ = ["add_dropped", "boom", "linear", "multiply", "normalize"]
