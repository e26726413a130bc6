"""The model that fine-tuning starts from."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import torch

from regard.errors import RegardError
from regard.files import StrPath
from regard.nn.models.loading import load
from regard.spec import Task
from regard.spec.saving import folder_at
from regard.spec.task import TRANSLATION
from regard.spec.translation import Direction, matching
from regard.tasks.options import require_type
from regard.train.translation.models import TranslationModel


def require_apart(name: StrPath, out: StrPath) -> None:
    """The first validation would replace the initial model, even with a worse one."""
    require_type("init", name, str | os.PathLike, "a name or a path")
    with suppress(OSError, ValueError):
        if os.fspath(name) and folder_at(name).samefile(folder_at(out)):
            raise RegardError(
                f"{out}: this is the model that --init starts from; give --out another folder, "
                "or leave out --init to --resume the run that made it"
            )


def load_initial(name: StrPath, dropouts: Mapping[str, float]) -> TranslationModel:
    loaded = load(name)
    if loaded.encoder is None or loaded.decoder is None:
        raise RegardError(f"{name} lacks an encoder or a decoder, and translating takes both; name another")
    for needed, attribute in ((loaded.tokenizer, "tokenizer"), (loaded.generation, "generation")):
        if needed is None:
            raise RegardError(f"{name} has no {attribute}; set the model's `{attribute}` and save it again")
    for key in dropouts:
        if not hasattr(loaded.config, key):
            raise RegardError(f"model.{key} is a Transformer's setting, and {name} is none; leave it out")
    # Layers take their dropout when they are built.
    with torch.device("meta"):
        model = type(loaded)(replace(loaded.config, **dropouts))  # type: ignore[arg-type]
    model.load_state_dict(loaded.state_dict(), assign=True)
    model.tokenizer, model.generation, model.tasks = loaded.tokenizer, loaded.generation, loaded.tasks
    return model


def known_task(model: TranslationModel, source: str, target: str) -> Task | None:
    """How the model is asked to translate this pair, if it says that it can."""
    directions = [Direction.from_task(task) for task in model.tasks or [Task()] if task.name == TRANSLATION]
    found = matching(directions, source, target)
    return found[0].as_task() if found else None
