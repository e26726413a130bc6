"""Finding the best output of a decoder, or a likely one, on token ids alone."""

from regard.search.batching import search
from regard.search.beams import BeamSearch, Hypothesis, Request
from regard.search.continuations import Continuations, Row, Scores, reread

__all__ = ["BeamSearch", "Continuations", "Hypothesis", "Request", "Row", "Scores", "reread", "search"]
