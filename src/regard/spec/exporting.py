"""Writing a model's folder as transformers reads it."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regard.errors import RegardError
from regard.files import StrPath, replace_together, reporting
from regard.spec import layout
from regard.spec.checkpoint import Checkpoint
from regard.spec.config import TransformerConfig
from regard.spec.families import FAMILIES, Family
from regard.spec.generation import publish_generation
from regard.spec.safetensors_file import write_safetensors
from regard.spec.saving import files_to_replace, folder_at, require_opens
from regard.spec.settings import Settings
from regard.spec.task import TRANSLATION, Task
from regard.spec.token_tables import open_table
from regard.spec.translation import ANY

_LONGEST_RESULT = 512  # unless it is told otherwise, transformers stops after 20 tokens
# These may change on the way: no result depends on dropout, and the tensors tell what is tied.
_LOOSE = ("dropout", "attention_dropout", "feed_forward_dropout", "tied_output")


def export_model(checkpoint: Checkpoint, place: StrPath, *, beams: int, overwrite: bool = False) -> None:
    """Write the model in the family that its tokenizer came from. Other files at `place` stay."""
    folder = folder_at(place)
    family, config = _family_of(checkpoint)
    with reporting("write", folder):
        old = files_to_replace(folder)
        if old and folder.samefile(checkpoint.folder):
            raise RegardError(f"{folder}: this is the model itself; export to another folder")
    if old and not overwrite:
        raise RegardError(f"{folder}: it holds a model already; name another folder, or give --overwrite")
    files = _small_files(checkpoint, family, config, beams)
    with replace_together(folder, old, key=layout.CONFIG) as draft:
        for name, content in files.items():
            (draft / name).write_bytes(content)
        _write_weights(draft / layout.SAFETENSORS, checkpoint, family, config)
        require_opens(draft, folder)


def _family_of(checkpoint: Checkpoint) -> tuple[Family, TransformerConfig]:
    config, refusal = checkpoint.config, f"{checkpoint.name} cannot be exported"
    family = FAMILIES.get(checkpoint.portable_tokenizer().kind) if checkpoint.has_tokenizer else None
    if family is None or not isinstance(config, TransformerConfig) or config.kind != "encoder-decoder":
        raise RegardError(
            f"{refusal}: transformers has no class for it; only a model that began as a published one "
            f"({', '.join(FAMILIES)}) can be, as after `regard train translation --init`"
        )
    try:
        nearest = family.translate_config(Settings(Path(family.name), family.publish_config(config)))
    except RegardError as error:
        raise RegardError(f"{refusal} as {error}") from None
    theirs = asdict(replace(nearest, **{name: getattr(config, name) for name in _LOOSE}))
    for name, value in asdict(config).items():
        if value != theirs[name]:
            raise RegardError(f"{refusal}: its {name} is {value}, where {family.name} has {theirs[name]}")
    return family, config


def _small_files(
    checkpoint: Checkpoint, family: Family, config: TransformerConfig, beams: int
) -> dict[str, bytes]:
    tokenizer, tasks = checkpoint.portable_tokenizer(), checkpoint.tasks
    only = tasks[0] if len(tasks) == 1 else Task()
    if (generation := only.generation or checkpoint.generation) is None:
        raise RegardError(
            f"{checkpoint.name} has no start and end tokens; set the model's `generation` and save it again"
        )
    search, ids = publish_generation(generation), open_table(tokenizer).ids
    tokens = {
        "decoder_start_token_id": generation.start_token,
        "eos_token_id": search["eos_token_id"],
        "pad_token_id": ids.get("<pad>", generation.start_token),
        "bos_token_id": ids.get("<s>"),
    }
    model = {
        "model_type": family.name,
        "architectures": family.architectures[:1],
        "is_encoder_decoder": True,
        **family.publish_config(config),
        **tokens,
        "task_specific_params": {_name(task): _parameters(task) for task in tasks if task != Task()} or None,
    }
    limit = max(min(config.max_positions or _LONGEST_RESULT, _LONGEST_RESULT), search["min_length"])
    tokenizing = json.loads(tokenizer.files.get(layout.TOKENIZER_CONFIG, b"{}"))
    tokenizing.setdefault("tokenizer_class", family.tokenizer_class)
    # Marian names its languages here, and may have been trained for others since.
    for key, language in (("source_lang", only.source), ("target_lang", only.target)):
        if language and key in tokenizing:
            tokenizing[key] = language
    return {
        **tokenizer.files,
        layout.TOKENIZER_CONFIG: _dumped(tokenizing),
        layout.GENERATION_CONFIG: _dumped({**tokens, **search, "num_beams": beams, "max_length": limit}),
        layout.CONFIG: _dumped(model),
    }


def _name(task: Task) -> str:
    if task.name == TRANSLATION and (task.source or task.target):
        return f"translation_{task.source or ANY}_to_{task.target or ANY}"
    return task.name


def _parameters(task: Task) -> dict[str, Any]:
    return {"prefix": task.prefix, **(publish_generation(task.generation) if task.generation else {})}


def _dumped(values: dict[str, Any]) -> bytes:
    return f"{json.dumps(values, indent=2)}\n".encode()


def _write_weights(path: Path, checkpoint: Checkpoint, family: Family, config: TransformerConfig) -> None:
    shapes = config.weight_shapes()
    # Where transformers does not tie the output to the embeddings, it ties none of their copies either.
    is_tied = config.tied_output and family.publish_config(config)["tie_word_embeddings"]
    embeddings = family.embeddings[:1] if is_tied else family.embeddings
    ours = {family.prefix + name: "embedding.weight" for name in embeddings}
    if not is_tied:
        ours[family.output] = "embedding.weight" if config.tied_output else "output.weight"
    if config.output_bias:
        ours[family.output_bias] = "output.bias"
    in_stacks = (name for name in shapes if name.partition(".")[0] in config.stacks)
    ours |= {family.prefix + family.tensor_name(config, name): name for name in in_stacks}

    def values(theirs: str) -> NDArray[np.float32]:
        weight = checkpoint.read(name := ours[theirs])
        if name.endswith(".positions.weight"):
            return np.pad(weight, ((family.position_offset, 0), (0, 0)))
        return weight

    stored_shapes = {theirs: family.tensor_shape(name, shapes[name]) for theirs, name in ours.items()}
    write_safetensors(path, stored_shapes, values)
