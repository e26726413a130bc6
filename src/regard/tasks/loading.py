"""How a model is run."""

from dataclasses import dataclass

from regard.engine import Model
from regard.errors import RegardError
from regard.kernels import MAX_THREADS, PRECISIONS, Precision, default_threads
from regard.spec import Checkpoint
from regard.tasks.options import require_whole

_PRECISIONS: dict[str, Precision] = {"auto": "int8", **{name: name for name in PRECISIONS}}

# Rows of a decoding step, counting each beam. More rows than the default cost memory and gain no speed.
_DEFAULT_ROWS, _MAX_ROWS = 64, 4096


@dataclass(frozen=True, kw_only=True)
class EngineOptions:
    precision: str = "auto"
    threads: int | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        if self.precision not in tuple(_PRECISIONS):
            raise RegardError(f"precision must be one of {', '.join(_PRECISIONS)}, not {self.precision!r}")
        if self.threads is not None:
            require_whole("threads", self.threads, 1, MAX_THREADS)
        if self.batch_size is not None:
            require_whole("the batch size", self.batch_size, 1)

    def load(self, checkpoint: Checkpoint) -> Model:
        return Model(checkpoint, _PRECISIONS[self.precision], self.threads or default_threads())

    def sentences_at_once(self, beams: int) -> int:
        return max(1, min(self.batch_size or _DEFAULT_ROWS // beams, _MAX_ROWS // beams))
