import csv
import gzip
import json
import os
import stat
import threading

import numpy as np
import pandas as pd
import pytest
from typing_extensions import TypedDict

from fairrec_gym.errors import InputError
from fairrec_gym.records.storage import Store, claimed, replacing, write, write_csv, write_rows
from tests.limits import disk_full_after

STORE = Store(TypedDict("Scored", {"score": int}), "Delete it.")
WRITERS = {
    "text": lambda path: write(path, "λ" * 500),
    "rows": lambda path: write_rows(path, ["n"], ([n] for n in range(500))),
    "frame": lambda path: write_csv(path, pd.DataFrame({"n": range(500)})),
    "document": lambda path: STORE.write(path, {"score": list(range(500))}),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_full_disk_leaves_the_old_file_and_nothing_else(writer, tmp_path):
    (tmp_path / "old").write_bytes(b"kept")
    for name in ("old", "new"):
        with pytest.raises(OSError), disk_full_after(100):
            WRITERS[writer](tmp_path / name)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"old": b"kept"}


@pytest.mark.parametrize(("umask", "mode"), [(0o002, 0o664), (0o027, 0o640)])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_gets_the_umasks_mode(writer, umask, mode, tmp_path):
    before = os.umask(umask)
    try:
        WRITERS[writer](tmp_path / "file")
    finally:
        os.umask(before)
    assert stat.S_IMODE((tmp_path / "file").stat().st_mode) == mode


def test_a_folder_appears_only_once_it_is_whole(tmp_path):
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "folder") as scratch:
        write(scratch / "half", "a")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
    with replacing(tmp_path / "folder") as scratch:
        write(scratch / "whole", "λ")
        assert not (tmp_path / "folder").exists()
    assert (tmp_path / "folder/whole").read_bytes() == b"\xce\xbb"


def test_nothing_is_moved_out_of_a_folder_that_windows_would_keep_to_its_owner(tmp_path, monkeypatch):
    modes, mkdir = [], os.mkdir
    monkeypatch.setattr(os, "mkdir", lambda path, mode: (modes.append(mode), mkdir(path, mode)))
    write(tmp_path / "file", "a")
    assert 0o700 not in modes
    assert not modes[-1] & 0o011  # Even so, nobody else can read the file before it has its own mode.


def test_rows_keep_an_id_that_looks_like_a_formula(tmp_path):
    write_rows(tmp_path / "a.csv", ["id"], [['=say "書店",\n']])
    assert pd.read_csv(tmp_path / "a.csv")["id"].tolist() == ['=say "書店",\n']


def test_a_frame_is_written_as_pandas_writes_it(tmp_path):
    frame = pd.DataFrame(
        {
            "id": ["007", None, 'say "書店",\n'],
            "score": [0.1, np.nan, np.inf],
            "count": [1, 2, 2**60],
            "optional": pd.array([1, None, 3]),
            "hit": [True, False, True],
        }
    )
    write_csv(tmp_path / "a.csv", frame)
    expected = frame.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    assert (tmp_path / "a.csv").read_bytes() == expected.encode()


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_a_spreadsheet_finds_no_formula(dtype, tmp_path):
    write_csv(tmp_path / "a.csv", pd.DataFrame({"=A": pd.Series(["=1+1", "-7", None, "@x"], dtype=dtype)}))
    assert (tmp_path / "a.csv").read_text().split() == ['"\'=A"', '"\'=1+1"', '"-7"', '""', '"\'@x"']


def test_rows_keep_the_short_form_of_a_float32(tmp_path):
    write_rows(tmp_path / "a.csv", ["item", "factor"], [("=007", np.float32(0.1))])
    assert (tmp_path / "a.csv").read_bytes() == b'"item","factor"\n"=007",0.1\n'


def test_a_held_lock_refuses_or_is_waited_for(tmp_path):
    events = []

    def wait():
        with claimed(tmp_path / "lock"):
            events.append("second")

    waiter = threading.Thread(target=wait)
    with claimed(tmp_path / "lock"):
        with pytest.raises(InputError, match="in use"), claimed(tmp_path / "lock", "It is in use."):
            events.append("intruder")
        waiter.start()
        waiter.join(0.1)
        events.append("first")
    waiter.join()
    assert events == ["first", "second"]


@pytest.mark.parametrize("name", ["a.json", "a.json.gz"])
def test_an_older_document_is_migrated_and_a_newer_one_refused(name, tmp_path):
    newer = Store(TypedDict("Renamed", {"return": int}), "", [lambda old: {"return": old["score"]}])
    assert STORE.read_or_make(tmp_path / name, lambda: {"score": 1}) == {"score": 1}
    assert newer.read_or_make(tmp_path / name, lambda: {"return": 2}) == {"return": 1}
    newer.write(tmp_path / name, {"return": 2})
    with pytest.raises(InputError, match=r"format 2\. Upgrade"):
        STORE.read(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", b"{"),
        ("a.json", b"[1]"),
        ("a.json", b'{"format": 1}'),
        ("a.json", b'{"score": "high"}'),
        ("a.json", b'{"format": "x", "score": 1}'),
        ("a.json.gz", b"{}"),
        ("a.json.gz", gzip.compress(json.dumps({"score": 1}).encode(), mtime=0)[:-9]),
    ],
)
def test_a_damaged_document_is_named_with_the_remedy(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=rf"{name} is damaged .* Delete it\."):
        STORE.read(tmp_path / name)
