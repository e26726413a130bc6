import errno
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from regard.errors import RegardError, SystemFailureError
from regard.files import open_input, replace_atomically


def write(path, content=b"new", then_raise=None):
    with replace_atomically(path) as stream:
        stream.write(content)
        if then_raise:
            raise then_raise


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "out.txt"
    path.write_bytes(b"old")
    return path


def test_input_is_a_buffered_byte_stream(old):
    with open_input(old) as stream:
        assert stream.read1(10) == b"old"
    assert stream.closed


@pytest.mark.parametrize(
    ("name", "cause"), [("absent", "no such file"), (".", "directory"), ("out.txt/x", "not a folder")]
)
def test_bad_input_paths_are_named(old, name, cause):
    path = old.parent / name
    with pytest.raises(RegardError, match=f"{path}: cannot read: .*{cause}"), open_input(path):
        pass


def test_the_file_changes_only_when_the_block_ends(old):
    with replace_atomically(old) as stream:
        stream.write(b"new")
        stream.flush()
        assert old.read_bytes() == b"old"
    assert old.read_bytes() == b"new"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("error", [KeyboardInterrupt(), ValueError(), FileNotFoundError("another file")])
def test_an_exception_passes_unchanged_and_leaves_the_old_file(old, error):
    with pytest.raises(type(error)):
        write(old, then_raise=error)
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("out.txt", "read-only"),
        (".", "directory"),
        ("new/", "directory"),
        ("absent/out.txt", "no such folder"),
        ("out.txt/x", "not a folder"),
        pytest.param("x" * 300, "too long", id="long name"),
    ],
)
def test_bad_targets_fail_on_entry(old, name, cause):
    old.chmod(0o444)
    with pytest.raises(RegardError, match=cause) as caught, replace_atomically(f"{old.parent}/{name}"):
        pytest.fail("the block ran")
    assert not isinstance(caught.value, SystemFailureError)
    assert list(old.parent.iterdir()) == [old]


def test_the_longest_name_can_be_written(tmp_path):
    write(tmp_path / ("x" * 255))
    assert (tmp_path / ("x" * 255)).read_bytes() == b"new"


def test_an_old_file_keeps_its_mode_and_a_new_one_gets_the_umask(old):
    old.chmod(0o764)
    previous = os.umask(0o027)
    try:
        write(old)
        write(old.with_name("fresh"))
    finally:
        os.umask(previous)
    assert stat.S_IMODE(old.stat().st_mode) == 0o764
    assert stat.S_IMODE(old.with_name("fresh").stat().st_mode) == 0o640


@pytest.mark.parametrize("target", ["out.txt", "not yet there"])
def test_symbolic_links_are_written_through(old, target):
    link = old.with_name("link")
    link.symlink_to(target)
    write(link)
    assert link.is_symlink()
    assert old.with_name(target).read_bytes() == b"new"


def test_a_fifo_is_written_directly(tmp_path):
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    with os.fdopen(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(fifo)
        assert reader.read() == b"new"
    assert fifo.is_fifo()


def test_a_closed_pipe_stays_a_broken_pipe_error():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb"), pytest.raises(BrokenPipeError):
        write(f"/dev/fd/{writer}")


def test_standard_output_is_appended_to_when_the_shell_appends(old):
    script = "import regard.files as f\nwith f.replace_atomically('/dev/stdout') as s: s.write(b'new')"
    with old.open("ab") as output:
        subprocess.run([sys.executable, "-c", script], stdout=output, check=True)
    assert old.read_bytes() == b"oldnew"


@pytest.mark.skipif(not Path("/dev/full").is_char_device(), reason="needs /dev/full")
@pytest.mark.parametrize("size", [1, 1 << 20])
def test_a_full_device_is_a_system_failure(size):
    with pytest.raises(SystemFailureError, match=r"/dev/full: cannot write: .*free some space"):
        write("/dev/full", bytes(size))


def test_a_failed_sync_leaves_the_old_file(old, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(SystemFailureError, match=r"out\.txt: cannot write: Input/output error"):
        write(old)
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("opener", [open_input, replace_atomically])
def test_a_nul_in_a_path_is_refused(tmp_path, opener):
    with pytest.raises(RegardError, match="cannot hold a NUL"), opener(tmp_path / "a\0b"):
        pass
