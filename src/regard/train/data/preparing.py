"""Corpora made ready for training, once: a folder that was made from the same inputs is just opened."""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import xxhash

from regard.errors import RegardError
from regard.files import replace_together, reporting
from regard.spec import Tokenizer
from regard.spec.tokenizer_portable import PortableTokenizer
from regard.train.data.batches import Pairs, Share
from regard.train.data.building import DROPPED, SEQUENCES, VOCABULARY, Job, build
from regard.train.data.corpus import Corpus, sides_of
from regard.train.data.readers.opening import open_stored
from regard.train.data.settings import DataSettings
from regard.train.data.store import Sequences, file_names
from regard.train.data.vocabulary import END_TOKEN, START_TOKEN, Vocabulary

_VERSION = 2  # raise it when the same inputs would give other files
_MANIFEST = "prepared.json"
_TOKEN_FILES = tuple(file for name in SEQUENCES for file in file_names(name))
_FILES = (VOCABULARY, DROPPED, *_TOKEN_FILES)


@dataclass(frozen=True, kw_only=True)
class Prepared:
    tokenizer: Tokenizer
    vocab_size: int | None  # of a learnt vocabulary, as are the two tokens
    start_token: int = START_TOKEN
    end_token: int = END_TOKEN
    train: Pairs
    valid: Pairs
    valid_sources: list[str]  # without the prefix
    valid_references: list[str]
    dropped: dict[str, int]  # the number of pairs for each reason
    dropped_file: Path
    fingerprint: str  # of all that training sees, whatever the files' names and formats


def prepare(
    corpora: Sequence[Corpus],
    valid: Corpus | None,
    *,
    source: str,
    target: str,
    settings: DataSettings,
    folder: Path,
    tokenizer: Tokenizer | None = None,
    prefix: str = "",
    end_token: int | None = None,
    progress: Callable[[str], None] | None = None,
) -> Prepared:
    """Clean and tokenise the corpora into `folder`, with a vocabulary learnt from them unless one is given.

    `prefix` goes before each source. `end_token` goes after each target, if a given tokenizer adds none.
    """
    if not corpora:
        raise RegardError("there is nothing to train on; give at least one corpus")
    job = Job(
        corpora=corpora,
        valid=valid,
        sides=sides_of(source, target, settings),
        settings=settings,
        tokenizer=tokenizer,
        prefix=prefix,
        end_token=None if tokenizer is None else end_token,
    )
    key = _key(job)
    with _made(folder):
        manifest = _read_manifest(folder, key) or _rebuild(job, folder, key, progress or (lambda _: None))
        with reporting("read", folder):
            return _open(job, folder, manifest)


def _key(job: Job) -> str:
    """It differs if anything does that the files are made from."""
    known: object = None
    if isinstance(job.tokenizer, PortableTokenizer):
        known = job.tokenizer.kind, sorted((n, _hash(data)) for n, data in job.tokenizer.files.items())
    elif job.tokenizer is not None:
        known = os.urandom(16)  # there is no telling what it does, so its work is never used again
    facts = _VERSION, _digests(job), job.sides, job.settings, known, job.prefix, job.end_token
    return _hash(ascii(facts).encode())


def _digests(job: Job) -> list[list[tuple[str, str]]]:
    return [[(str(p), _digest(p)) for p in (c.paths if c else ())] for c in (*job.corpora, job.valid)]


def _read_manifest(folder: Path, key: str) -> dict[str, Any] | None:
    """None if the folder was made from other inputs, or is damaged."""
    with suppress(OSError, ValueError, LookupError, TypeError, RegardError):
        manifest: dict[str, Any] = json.loads((folder / _MANIFEST).read_bytes())
        if manifest["key"] == key and manifest["checksum"] == _checksum(folder, manifest["outcome"]):
            return manifest
    return None


def _rebuild(job: Job, folder: Path, key: str, progress: Callable[[str], None]) -> dict[str, Any]:
    with reporting("write", folder):
        old = [name for name in (_MANIFEST, *_FILES) if (folder / name).exists()]
        for draft in folder.glob(".*.tmp/new"):  # of a process that was killed
            if {path.name for path in draft.iterdir()} <= {_MANIFEST, *_FILES}:
                shutil.rmtree(draft.parent)
    with replace_together(folder, old, key=_MANIFEST) as draft:
        before = _stamps(job)
        outcome = asdict(build(job, draft, progress))
        for path, stamp in _stamps(job).items():
            if stamp != before[path]:
                raise RegardError(
                    f"{path}: the file changed while it was read; try again when it is complete"
                )
        seen = [_digest(draft / name) for name in (VOCABULARY, *_TOKEN_FILES) if (draft / name).exists()]
        manifest = {"key": key, "checksum": _checksum(draft, outcome), "tokens": seen, "outcome": outcome}
        (draft / _MANIFEST).write_text(json.dumps(manifest))
    return manifest


def _open(job: Job, folder: Path, manifest: dict[str, Any]) -> Prepared:
    outcome, tokenizer, vocab_size = manifest["outcome"], job.tokenizer, None
    if tokenizer is None:
        vocabulary = Vocabulary((folder / VOCABULARY).read_bytes())
        tokenizer, vocab_size = vocabulary.tokenizer, vocabulary.size
    shares = [Share(kept, corpus.weight) for kept, corpus in zip(outcome["kept"], job.corpora, strict=True)]
    train_source, train_target, valid_source, valid_target = (Sequences(folder, name) for name in SEQUENCES)
    return Prepared(
        tokenizer=tokenizer,
        vocab_size=vocab_size,
        train=Pairs(train_source, train_target, shares),
        valid=Pairs(valid_source, valid_target),
        valid_sources=outcome["valid_sources"],
        valid_references=outcome["valid_references"],
        dropped=outcome["dropped"],
        dropped_file=folder / DROPPED,
        fingerprint=_hash(json.dumps([manifest["tokens"], shares]).encode()),
    )


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """A failure leaves no empty folders. The run's lock keeps other writers out."""
    with reporting("write", folder):
        if folder.exists() and not folder.is_dir():
            raise RegardError(f"{folder}: this is a file; name a folder")
        created = [path for path in (folder, *folder.parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with suppress(OSError):
            for path in created:
                path.rmdir()  # which fails if the files came


def _stamps(job: Job) -> dict[Path, tuple[int, int]]:
    statuses = {path: path.stat() for corpus in job.corpora for path in corpus.paths}
    return {path: (status.st_size, status.st_mtime_ns) for path, status in statuses.items()}


def _checksum(folder: Path, outcome: object) -> str:
    digests = [_digest(folder / name) for name in _FILES if (folder / name).exists()]
    return _hash(json.dumps([digests, outcome]).encode())


def _digest(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with open_stored(path) as stream:
        while chunk := stream.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()


def _hash(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)
