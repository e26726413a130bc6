"""Finding the best output of a decoder, or a likely one, on token ids alone."""

from regard.search.batching import Found, Waiting, places, search
from regard.search.beams import BeamSearch, Hypothesis, Request, Standing
from regard.search.continuations import Continuations, Row, Scores, reread
from regard.search.guided import GuidedSearch

__all__ = [
    "BeamSearch",
    "Continuations",
    "Found",
    "GuidedSearch",
    "Hypothesis",
    "Request",
    "Row",
    "Scores",
    "Standing",
    "Waiting",
    "places",
    "reread",
    "search",
]
