"""A run's folder: the model, and beside it `training/` with all else."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from regard.errors import RegardError
from regard.files import StrPath, reporting
from regard.spec import layout
from regard.spec.saving import files_to_replace

_DRAFTS = f".{'[0-9a-f]' * 12}.tmp"  # of files.replace_together


class RunFolder:
    def __init__(self, place: StrPath) -> None:
        if not isinstance(place, str | os.PathLike) or not os.fspath(place):
            raise RegardError(f"the folder to train in must be a path, not {place!r}")
        self.path = Path(os.path.expanduser(place))  # noqa: PTH111 (pathlib raises for an unknown user)
        self._own = self.path / "training"
        self.state = self._own / "state.safetensors"
        self.log = self._own / "log.jsonl"
        self.curves = self._own / "curves.svg"
        self.data = self._own / "data"
        self.diverged = self._own / "diverged"  # there while the latest attempt ended in NaN
        self._lock = self._own / "lock"

    @contextmanager
    def claimed(self, *, resume: bool, overwrite: bool) -> Iterator[None]:
        """Keep other runs out. The system frees the lock when the process ends, however it ends."""
        if resume and overwrite:
            raise RegardError("--resume goes on and --overwrite starts again; give one of them")
        with reporting("write", self.path):
            present = set(self._own.iterdir()) if self._own.exists() else set()
            if present and not present & {self._lock, self.state}:
                raise RegardError(f"{self._own} is not a run's; move it away, or name another folder")
            made = [folder for folder in (self._own, self.path) if not folder.exists()]
            self._own.mkdir(parents=True, exist_ok=True)
            lock = self._lock.open("ab")
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise RegardError(
                    f"{self.path}: another run is training there; name another folder"
                ) from None
            try:
                with reporting("write", self.path):
                    self._require_free(resume, overwrite)
                    for draft in [*self._own.glob(_DRAFTS), *self._own.glob(f".{self.curves.name}.*.tmp")]:
                        _remove(draft)
                yield
            finally:
                with suppress(OSError):  # a run that never began leaves nothing
                    if made and list(self._own.iterdir()) == [self._lock]:
                        self._lock.unlink()
                        for folder in made:
                            folder.rmdir()

    def make_room_for_stored_model(self) -> None:
        """Refuse now a folder that saving would refuse later, and clear away a save that was cut short."""
        with reporting("write", self.path):
            drafts = list(self.path.glob(_DRAFTS)) if self.state.exists() else []
            if drafts and not (self.path / layout.CONFIG).exists():
                for name in self._model_files():
                    (self.path / name).unlink()
            for draft in drafts:
                _remove(draft)
            files_to_replace(self.path)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A place for a folder that is soon gone. The next run clears away one that a kill has left."""
        path = self._own / f".{os.urandom(6).hex()}.tmp"
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def _require_free(self, resume: bool, overwrite: bool) -> None:
        if overwrite or (resume and self.state.exists()):
            return
        if self.state.exists():
            raise RegardError(
                f"{self.path} holds a run; go on with --resume, replace it with --overwrite, "
                "or name another folder"
            )
        if self._model_files():
            found = "a model, but no state to resume" if resume else "a model"
            raise RegardError(
                f"{self.path} holds {found}; replace it with --overwrite, or name another folder"
            )

    def _model_files(self) -> list[str]:
        return [name for name in layout.list_files(self.path) if layout.is_model_file(name)]


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
