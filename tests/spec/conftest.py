import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file


@pytest.fixture
def copy_of(tiny, tmp_path):
    """family -> a folder of the test's own."""
    return lambda family: shutil.copytree(tiny(family)[0], tmp_path / family)


@pytest.fixture
def edit():
    """Set keys of a JSON file, and remove those that are given as None."""

    def edit(path, **changes):
        values = json.loads(path.read_text("utf-8")) | changes
        path.write_text(json.dumps({key: value for key, value in values.items() if value is not None}))

    return edit


@pytest.fixture
def embedding_folder(copy_of):
    """The tiny BERT with every module that regard runs, as older sentence-transformers wrote them."""
    folder = copy_of("bert")
    places = {"Transformer": "", "Pooling": "1_Pooling", "Dense": "2_Dense", "Normalize": "3_Normalize"}
    files = {
        "modules.json": [
            {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for index, (kind, path) in enumerate(places.items())
        ],
        "sentence_bert_config.json": {"max_seq_length": 40, "do_lower_case": False},
        "config_sentence_transformers.json": {"prompts": {"query": "why: "}, "default_prompt_name": "query"},
        "1_Pooling/config.json": {
            "word_embedding_dimension": 48,
            "pooling_mode_cls_token": True,
            "pooling_mode_mean_tokens": False,
        },
        "2_Dense/config.json": {"in_features": 48, "out_features": 20},
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    weights = np.random.default_rng(0).normal(0, 0.1, (20, 49)).astype(np.float32)
    tensors = {"linear.weight": weights[:, 1:].copy(), "linear.bias": weights[:, 0].copy()}
    save_file(tensors, folder / "2_Dense" / "model.safetensors")
    return folder
