import json
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Literal, get_type_hints

import numpy as np
import pytest

from fairrec_gym import plugins, settings
from fairrec_gym.errors import InputError
from fairrec_gym.models import SIMULATORS
from fairrec_gym.plugins import Between, Role, checked
from fairrec_gym.tasks import TASK_CLASSES

WHOLE, SHARE = Annotated[int, Between(1, 9)], Annotated[float, Between(0, 1)]
TABLES = (settings.PlaySettings, settings.WorldKeywords, settings.ReadOptions, settings.CatalogueOptions)


@pytest.mark.parametrize(
    ("hint", "value", "plain"),
    [
        (WHOLE, np.int8(3), 3),
        (SHARE, 1, 1.0),
        (SHARE, np.float32(0.5), 0.5),
        (SHARE | None, None, None),
        (bool, np.True_, True),
        (Literal["a", 1], np.str_("a"), "a"),
        (list[int], (1,), (1,)),
    ],
)
def test_a_value_is_left_in_its_plain_type(hint, value, plain):
    assert repr(checked("x", value, hint)) == repr(plain)


@pytest.mark.parametrize(
    ("hint", "values", "message"),
    [
        (WHOLE, [True, np.True_, 3.0, "3", 0, 10, None, [3], np.array([3])], "whole number from 1 to 9"),
        (SHARE, [True, "0.5", np.nan, -0.1, 10**400, None, np.array([0.5])], "a number from 0 to 1"),
        (float, [np.inf, np.nan], "must be a number"),
        (bool, [1, "true", None], "Choose from: True, False"),
        (Literal["a", 1], [True, 1.0, "b", ["a"]], "Choose from: a, 1"),
        (str, [3, b"a", None], "must be text"),
    ],
)
def test_a_bad_value_is_refused_with_the_remedy(hint, values, message):
    for value in values:
        with pytest.raises(InputError, match=f"^x=.*{message}"):
            checked("x", value, hint)


def test_our_defaults_are_plain_already():
    """They are not checked when an environment is made."""
    parts = [plugins.load("part", name, table) for table in (TASK_CLASSES, SIMULATORS) for name in table]
    for cls in (*TABLES, *parts):
        hints = get_type_hints(cls, include_extras=True)
        for field in fields(cls):
            assert repr(checked(field.name, field.default, hints[field.name])) == repr(field.default)


def test_each_keyword_decides_one_thing_and_says_what():
    for name, field in settings.KEYWORDS.items():
        decides = field.metadata["role"] & (Role.VIEW | Role.WORLD | Role.PLAY | Role.LABELS | Role.REPORT)
        assert len(decides) == 1, name
        assert field.metadata["meaning"].endswith("."), name


def test_keywords_are_checked_without_the_cost_of_pydantics_schema_builder():
    code = "from fairrec_gym.envs.config import Settings; Settings.of('FairRec-ML1M-Slate-v0')"
    subprocess.run(
        [sys.executable, "-c", f"{code}; import sys; sys.exit('pydantic' in sys.modules)"], check=True
    )


def with_row(row):
    """The source of `settings`, with one more field of `WorldKeywords`."""
    return (
        Path(settings.__file__).read_text("utf-8").replace("    user_groups:", f"    {row}\n    user_groups:")
    )


def test_a_keyword_without_a_role_is_impossible():
    with pytest.raises(TypeError, match="stride has no role"):
        exec(with_row("stride: int = 1"), {"__name__": settings.__name__})


WITH_A_NEW_KEYWORD = """
import json, sys, types
import numpy as np
import fairrec_gym

sys.modules["fairrec_gym.settings"] = module = types.ModuleType("fairrec_gym.settings")
exec(sys.stdin.read(), vars(module))
from fairrec_gym.world import build

def every_nth(real, settings, usual=build.visible_part):
    visible = usual(real, settings)
    return visible.select(np.arange(0, len(visible), settings.stride))

build.visible_part = every_nth
usual, thin = (fairrec_gym.visible("FairRec-Synthetic-v0", stride=stride) for stride in (1, 2))
try:
    fairrec_gym.evaluate(lambda observation: usual.item_vectors, "FairRec-Synthetic-v0", stride=2)
except ValueError as error:
    ratio = len(usual.ratings) / len(thin.ratings)
    print(json.dumps([usual.fingerprint, thin.fingerprint, ratio, str(error)]))
"""


@pytest.mark.slow
def test_a_new_keyword_is_its_own_code_and_one_row():
    from fairrec_gym import visible

    row = 'stride: Annotated[int, Between(1, 9)] = keyword(1, Role.VIEW, "Every nth rating.")'
    printed = subprocess.check_output(
        [sys.executable, "-c", WITH_A_NEW_KEYWORD], input=with_row(row), text=True
    )
    usual, thin, ratio, refusal = json.loads(printed)
    assert usual == visible("FairRec-Synthetic-v0").fingerprint != thin
    assert round(ratio) == 2
    assert "stride=1, and would be played with stride=2" in refusal
