import json
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from fairrec_gym.errors import InputError
from fairrec_gym.records.formats import LEDGERS, RUNS, SERVED
from tests.test_layers import MODULES

RELEASED = Path(__file__).parents[1] / "released"
OF_AN_OLDER_FORMAT = re.compile(
    r"\bformat[ _]\d|\b0\.[123]\.0\b|earlier_(rules|options)|by_text|text_fingerprint|from_format"
    r"|\[.format.\]|columns_by_position(=True|.\])",
    re.IGNORECASE,
)


def test_one_module_knows_of_older_formats():
    knowing = [name for name, path in MODULES.items() if OF_AN_OLDER_FORMAT.search(path.read_text("utf-8"))]
    assert knowing == ["fairrec_gym.records.migrations"]


@pytest.mark.parametrize(
    ("store", "pattern"),
    [(RUNS, "runs/*/run.json"), (SERVED, "*/recommender.json"), (LEDGERS, "ledger*.json")],
)
def test_a_released_record_loses_no_field(store, pattern):
    paths = list(RELEASED.glob(f"*/{pattern}"))
    assert len(paths) >= 3
    for path in paths:
        stored = json.loads(path.read_bytes())
        read = json.loads(json.dumps(asdict(store.read(path)), default=sorted))
        if store is LEDGERS:
            read["total"].pop()  # each group's due
            read["launches"] = {item: list(life.values()) for item, life in read["lives"].items()}
        # These are what migrations change.
        for name in stored.keys() - {"format", "keywords", "options", "begun", "episode", "forgotten"}:
            assert read[name] == stored[name], (path, name)


@pytest.mark.parametrize("field", ["seed", "curve", "failure", "checksums"])
@pytest.mark.parametrize("is_missing", [True, False])
def test_a_damaged_field_of_a_run_is_named(field, is_missing):
    stored = json.loads(min(RELEASED.glob("0.3.0/runs/*/run.json")).read_bytes()) | {field: [7]}
    if is_missing:
        del stored[field]
    with pytest.raises(InputError, match=rf"run.json is damaged \({field}.*Train it again"):
        RUNS.load(stored, "run.json")


@pytest.mark.slow
def test_pydantic_waits_until_a_record_is_read():
    code = "import sys, fairrec_gym.records.formats; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
