"""Inference on the CPU without torch."""

from regard.engine.decoder import EngineDecoder
from regard.engine.encoder import EngineEncoder
from regard.engine.model import Model, unsupported
from regard.engine.weight_cache import cache_folder

__all__ = ["EngineDecoder", "EngineEncoder", "Model", "cache_folder", "unsupported"]
