"""Parallel text, from its files to batches of token ids. docs/corpora.md is the manual."""

from regard.train.data.batches import Batch, Batches, Pairs
from regard.train.data.corpus import Corpus, texts_of
from regard.train.data.preparing import Prepared, prepare
from regard.train.data.settings import DataSettings

__all__ = ["Batch", "Batches", "Corpus", "DataSettings", "Pairs", "Prepared", "prepare", "texts_of"]
