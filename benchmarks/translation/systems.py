"""How to install and start each of the systems that translate."""

import sys
from dataclasses import dataclass
from pathlib import Path

from harness.peers import CTRANSLATE2, TRANSFORMERS, Peers, ctranslate2_variables
from harness.timing import System
from translation.corpus import Corpus


@dataclass(frozen=True, kw_only=True)
class CTranslate2Settings:
    inter_threads: int
    intra_threads: int
    batch_size: int
    batch_unit: str = "sentences"  # or "tokens"
    mkl: bool
    packed: bool = True

    @property
    def variables(self) -> dict[str, str]:
        return ctranslate2_variables(mkl=self.mkl, packed=self.packed)

    def __str__(self) -> str:
        threads = f"inter_threads={self.inter_threads}, intra_threads={self.intra_threads}"
        variables = ", ".join(f"{name}={value}" for name, value in self.variables.items())
        return f"{threads}, {variables}, batches of {self.batch_size:,} {self.batch_unit}"


def regard_system(corpus: Corpus, beams: int, threads: int, precision: str) -> System:
    return System(
        name=f"regard {precision}",
        python=Path(sys.executable),
        worker="translate_regard",
        options={
            "model": corpus.checkpoint.name,
            "source": corpus.task.source,
            "target": corpus.task.target,
            "precision": precision,
            "threads": threads,
            "beams": beams,
        },
        max_rounds=None if precision == "int8" else 1,
    )


def ctranslate2_system(corpus: Corpus, beams: int, settings: CTranslate2Settings) -> System:
    return System(
        name="CTranslate2 int8",
        python=CTRANSLATE2.program("python"),
        worker="translate_ctranslate2",
        options={
            "model": str(Peers().ctranslate2_model(corpus.checkpoint)),
            "pieces": str(corpus.checkpoint.folder / "spiece.model"),
            "prefix": corpus.task.prefix,
            "beams": beams,
            "inter_threads": settings.inter_threads,
            "intra_threads": settings.intra_threads,
            "batch_size": settings.batch_size,
            "batch_unit": settings.batch_unit,
        },
        variables=settings.variables,
    )


def transformers_system(corpus: Corpus, beams: int, threads: int) -> System:
    return System(
        name="transformers float32",
        python=TRANSFORMERS.program("python"),
        worker="translate_transformers",
        options={
            "model": str(corpus.checkpoint.folder),  # by name, it would ask the hub at each start
            "prefix": corpus.task.prefix,
            "threads": threads,
            "beams": beams,
            # Larger batches are slower: a finished sentence stays in its batch until the last one ends.
            "batch_size": max(8, 32 // beams),
        },
    )
