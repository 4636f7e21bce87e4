import subprocess
import sys
from pathlib import Path

import filelock
import numpy as np
import pytest

from fairrec_gym.world import cache

BUILDER = """
import os, sys, time
import numpy as np
from fairrec_gym.world import cache

def build():
    print("built")
    time.sleep(0.7)
    return {"a": np.arange(500), "b": np.array(["x", "007"])}

if sys.argv[1:] == ["die"]:
    save = np.save
    np.save = lambda *arguments, **keywords: (save(*arguments, **keywords), os._exit(9))
print(cache.cached("thing", 1, build)["a"].sum())
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRREC_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def load():
    """As a new process would. Also tells whether it had to build."""
    cache._open_entries.clear()
    built = []
    arrays = cache.cached(
        "thing", 1, lambda: built.append(1) or {"a": np.arange(500), "b": np.array(["x", "007"])}
    )
    assert arrays["a"].tolist() == list(range(500)) and arrays["b"].tolist() == ["x", "007"]
    assert not arrays["a"].flags.writeable
    return bool(built)


def start(*arguments):
    return subprocess.Popen([sys.executable, "-c", BUILDER, *arguments], stdout=subprocess.PIPE, text=True)


def test_an_entry_is_built_once_for_each_format(folder, monkeypatch):
    assert [load(), load()] == [True, False]
    monkeypatch.setattr(cache, "FORMAT", cache.FORMAT + 1)
    assert load()


def test_two_processes_at_once_build_it_once(folder):
    outputs = [process.communicate()[0].split() for process in [start(), start()]]
    assert sorted(outputs) == [["124750"], ["built", "124750"]]


def test_a_build_that_is_killed_leaves_nothing_in_the_way(folder):
    killed = start("die")
    killed.communicate()
    assert killed.returncode == 9 and list(folder.glob("*.partial"))
    assert [load(), load()] == [True, False]
    assert not list(folder.glob("*.partial"))


@pytest.mark.parametrize("name", ["a.npy", "b.npy", "manifest.json"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: None,
        lambda data: b"",
        lambda data: data[:-5],
        lambda data: data[:-4] + bytes([data[-4] ^ 1]) + data[-3:],
        lambda data: data[:12] + b"((" + data[14:],
    ],
)
def test_a_damaged_file_is_rebuilt(folder, name, damage):
    load()
    cache._open_entries.clear()
    (path,) = folder.glob(f"thing-*/{name}")
    data = damage(path.read_bytes())
    path.unlink() if data is None else path.write_bytes(data)
    assert [load(), load()] == [True, False]


def test_a_read_only_cache_is_read_and_otherwise_done_without(folder, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    with monkeypatch.context() as patch:  # Permissions do not stop root, so the refusal is simulated.
        patch.setattr(filelock.FileLock, "acquire", refuse)
        assert [load(), load()] == [True, True]
    load()
    monkeypatch.setattr(Path, "mkdir", refuse)
    assert not load()


def test_a_cache_that_cannot_be_made_or_filled_costs_only_time(folder, monkeypatch):
    folder.write_text("a file in the way")
    assert load()
    folder.unlink()
    monkeypatch.setattr(np, "save", lambda *_, **__: (_ for _ in ()).throw(OSError("disk full")))
    assert load()
    assert not list(folder.glob("*.partial"))
