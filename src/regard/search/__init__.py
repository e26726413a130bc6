"""Finding the best output of a decoder, on token ids alone."""

from regard.search.batching import search
from regard.search.beams import BeamSearch, Hypothesis, Request

__all__ = ["BeamSearch", "Hypothesis", "Request", "search"]
