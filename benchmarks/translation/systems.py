"""How to start each of the systems that translate."""

import sys
from dataclasses import dataclass
from pathlib import Path

from harness.ctranslate2 import Settings
from harness.peers import Peers
from harness.timing import System
from translation.corpus import Corpus

# SentencePiece is the lighter and faster for T5, so `tokenizers` only races to the first translation.
TOKENIZERS = {"SentencePiece": "spiece.model", "tokenizers": "tokenizer.json"}


@dataclass(frozen=True)
class Systems:
    corpus: Corpus
    beams: int
    threads: int
    peers: Peers

    def regard(self, precision: str = "int8", batch_size: int | None = None) -> System:
        return System(
            name=f"regard {precision}",
            python=Path(sys.executable),
            worker="translate_regard",
            options={
                "model": self.corpus.checkpoint.name,
                "source": self.corpus.task.source,
                "target": self.corpus.task.target,
                "precision": precision,
                "threads": self.threads,
                "beams": self.beams,
                "batch_size": batch_size,
            },
            max_rounds=None if precision == "int8" else 1,
        )

    def ctranslate2(self, settings: Settings, tokenizer: str = "SentencePiece") -> System:
        options = {
            "prefix": self.corpus.task.prefix,
            "search": {"beam_size": self.beams, "length_penalty": 1},
        }
        return settings.system(self.peers, self.corpus.checkpoint, TOKENIZERS[tokenizer], **options)

    def transformers(self) -> System:
        return System(
            name="transformers float32",
            python=self.peers.transformers.program("python"),
            worker="translate_transformers",
            options={
                "model": str(self.corpus.checkpoint.folder),  # by name, it would ask the hub at each start
                "prefix": self.corpus.task.prefix,
                "threads": self.threads,
                "beams": self.beams,
                # Larger batches are slower: a finished sentence stays in its batch until the last one ends.
                "batch_size": max(8, 32 // self.beams),
            },
            max_rounds=1,
        )
