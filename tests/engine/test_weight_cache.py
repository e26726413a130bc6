import numpy as np
import pytest
from one_pass import logits_of
from oracle import load
from tiny_models import save_tiny

from regard.spec import Checkpoint


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REGARD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def logits(folder, precision="int8"):
    return logits_of(load(folder, precision)[1], [5, 6, 7], [0, 9])


def test_a_second_load_reads_no_tensor(tiny, cache, monkeypatch):
    first = logits(tiny("t5")[0])
    monkeypatch.delattr(Checkpoint, "read")
    assert np.array_equal(logits(tiny("t5")[0]), first)


def flip(content, place):
    changed = bytearray(content)
    changed[place] ^= 1
    return changed


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:5],
        lambda content: content[: len(content) // 2],
        lambda content: flip(content, 0),
        lambda content: flip(content, len(content) // 2),
        lambda content: flip(content, -30),
        lambda content: bytes(len(content)),
    ],
)
def test_a_damaged_cache_is_rebuilt(tiny, cache, damage):
    first = logits(tiny("bart")[0])
    (file,) = cache.iterdir()
    whole = file.read_bytes()
    file.write_bytes(damage(whole))
    assert np.array_equal(logits(tiny("bart")[0]), first)
    assert file.read_bytes() == whole


def test_an_unwritable_cache_is_done_without(tiny, cache):
    cache.write_text("a file where the folder should be")
    without = logits(tiny("t5")[0])
    cache.unlink()
    assert np.array_equal(logits(tiny("t5")[0]), without)


def test_a_model_saved_again_replaces_its_cached_weights(tmp_path, cache):
    save_tiny("t5", tmp_path / "model", seed=0)
    _, loaded = load(tmp_path / "model", "int8")
    before = logits_of(loaded, [5, 6, 7], [0, 9])
    save_tiny("t5", tmp_path / "model", seed=1)
    assert not np.allclose(logits(tmp_path / "model"), before, atol=0.1)
    assert len(list(cache.iterdir())) == 1
    assert np.array_equal(logits_of(loaded, [5, 6, 7], [0, 9]), before)


def test_each_precision_has_its_own_weights(tiny, cache):
    assert not np.array_equal(logits(tiny("t5")[0], "int8"), logits(tiny("t5")[0], "float32"))
    assert len(list(cache.iterdir())) == 2


def test_weights_with_and_without_headroom_are_both_kept(tiny, cache, monkeypatch):
    for headroom in (True, False):
        monkeypatch.setattr("regard.engine.weights.needs_headroom", lambda _, headroom=headroom: headroom)
        load(tiny("t5")[0], "int8")
    assert len(list(cache.iterdir())) == 2


def test_another_release_packs_anew(tiny, cache, monkeypatch):
    load(tiny("t5")[0], "int8")
    monkeypatch.setattr("regard.engine.weights.__version__", "another")
    monkeypatch.delattr(Checkpoint, "read")
    with pytest.raises(AttributeError, match="read"):
        load(tiny("t5")[0], "int8")
