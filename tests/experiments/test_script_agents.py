import linecache
import random
import runpy
import sys
from itertools import count
from types import ModuleType

import pytest

from fairrec_gym import InputError, load_run, train
from fairrec_gym.experiments.bench import bench
from fairrec_gym.experiments.plan import Entrant, Plan
from tests.experiments.sweeps import ENV, STEPS, write_market

pytestmark = [pytest.mark.filterwarnings("ignore:This world has only"), pytest.mark.usefixtures("no_report")]

CELL = """
import abc, dataclasses, functools, re, threading
from typing import ClassVar
import numpy as np
import fairrec_gym

STRIDE = 3
SETTINGS = {"lock": threading.Lock(), "pattern": re.compile("a"), "shift": 0}
SIZES = []

@dataclasses.dataclass
class Table:
    size: int
    top: int = 7

    @functools.cached_property
    def scores(self) -> np.ndarray:
        return np.arange(self.size, dtype=int) * STRIDE % self.top + SETTINGS["shift"]

class Mine(fairrec_gym.Agent, abc.ABC):
    power: ClassVar[int] = 1

    def __init__(self, visible, seed: int = 0, sign=1):
        super().__init__(visible, seed)
        SIZES.append(len(visible.groups))
        self.scores, self.sign = Table(SIZES[-1]).scores, sign if sign in {1, -1} else 1

    def policy(self):
        return lambda _, context: context.best(self.sign * self.scores**self.power)

class Learns(Mine):
    def policy(self):
        def act(_, context):
            Learns.seen += np.bincount(context.users % 40, minlength=40)
            return context.best(self.seen)
        return act
Learns.seen = np.zeros(40)

class Popular(fairrec_gym.Predictor):
    def scores(self, users):
        return np.tile(self.visible.ratings.item_counts * STRIDE % 11 / 11, (len(users), 1))
"""
AGENT = """
import fairrec_gym, knobs

class Signed(fairrec_gym.Agent):
    def policy(self):
        return lambda _, context: context.best(knobs.SIGN * self.visible.ratings.item_counts)
"""
_cells = count()


@pytest.fixture
def notebook(monkeypatch):
    """Runs a cell in a new session, keeps its text as IPython does, and gives its names."""

    def run(cell, keeps_text=True):
        session, file = ModuleType("__main__"), f"<cell-{next(_cells)}>"
        monkeypatch.setitem(sys.modules, "__main__", session)
        if keeps_text:
            monkeypatch.setitem(linecache.cache, file, (len(cell), None, cell.splitlines(True), file))
        exec(compile(cell, file, "exec"), vars(session))
        return session

    return run


@pytest.fixture
def market(tmp_path):
    return write_market(tmp_path) | {"steps": STEPS}


@pytest.fixture
def sweep(market, tmp_path):
    """`bench` in one world."""
    return lambda agents, **more: bench(
        ENV, agents, out=tmp_path / "out", seeds=1, workers=1, **market, **more
    )


@pytest.fixture
def knobs(tmp_path, monkeypatch):
    """A user's module of settings, beside `signed`, which holds AGENT."""
    (tmp_path / "knobs.py").write_text("SIGN = 1\n")
    (tmp_path / "signed.py").write_text(AGENT)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("knobs")
    for module in ("knobs", "signed"):
        sys.modules.pop(module, None)


def score(done, label):
    return done.results.set_index("agent").loc[label, "return"]


def trained(agent, **call):
    return train(agent, ENV, **call).evaluate().summary["return"]


def code_of(agent):
    (job,) = Plan(["FairRec-Synthetic-v0"], [Entrant("Mine", agent)], 1, STEPS, {}).jobs()
    return job.key.code


@pytest.mark.slow
def test_a_notebooks_agent_is_trained_checked_and_resumed(notebook, sweep, market, tmp_path):
    cell, options = notebook(CELL), {"Mine": {"sign": -1}}
    draws = random.getstate()
    done = sweep([cell.Mine, cell.Learns], options={cell.Mine: {"sign": -1}}, keep_weights=True)
    assert random.getstate() == draws
    assert "learns" in done.failures[f"Learns on {ENV}, seed 0"]
    for _ in range(2):  # Each call adds to SIZES.
        assert sweep(cell.Mine, options=options).results.equals(done.results)
    expected = trained(cell.Mine, options={"sign": -1}, **market)
    assert score(done, "Mine") == expected
    assert load_run(tmp_path / f"out/weights/{ENV}/Mine.seed0").evaluate().summary["return"] == expected

    assert sweep(notebook(CELL).Mine, options=options).results.equals(done.results)
    with pytest.raises(InputError, match="another version of __main__"):
        sweep(notebook(CELL.replace("STRIDE = 3", "STRIDE = 4")).Mine, options=options)
    with pytest.raises(InputError, match="defined again"):
        sweep(cell.Mine, options=options)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["__main__:Signed", "signed:Signed"])
def test_a_value_that_the_script_sets_in_a_module_counts(agent, notebook, knobs, sweep, market):
    notebook(AGENT)
    as_imported = trained(agent, **market)
    knobs.SIGN = -1
    assert score(sweep({"Mine": agent}), "Mine") == trained(agent, **market) != as_imported
    knobs.SIGN = 2
    with pytest.raises(InputError, match="a value that it sets"):
        sweep({"Mine": agent})


@pytest.mark.slow
@pytest.mark.parametrize("by_name", [True, False])
def test_a_scripts_predictor_gets_the_score_that_train_gives(by_name, notebook, sweep, market):
    def options(cell):
        predictor = notebook(cell).Popular
        return {"predictor": "__main__:Popular" if by_name else predictor}

    own = options(CELL)
    done = sweep("price", options={"price": own})
    assert not done.failures
    assert score(done, "price") == trained("price", options=own, **market)
    with pytest.raises(InputError, match="another version of __main__"):
        sweep("price", options={"price": options(CELL.replace("% 11", "% 5"))})


@pytest.mark.parametrize("fresh_imports", [False, True])
def test_workers_get_only_what_they_can_import_as_it_stands(fresh_imports, notebook, knobs):
    notebook(AGENT)
    rows = [Entrant(agent, agent) for agent in ("mf", "signed:Signed", "__main__:Signed")]
    jobs = Plan(["FairRec-Synthetic-v0"], rows, 1, STEPS, {}, fresh_imports=fresh_imports).jobs()
    assert [job.runs_here for job in jobs] == [False, not fresh_imports, True]


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("class Mine(", "# A comment.\nclass Mine(", True),
        ("class Table:", "class Table:  # a comment\n    'A docstring.'", True),
        ("sign=1):\n", "sign=1):\n        'A docstring.'\n", True),
        ("STRIDE = 3", "STRIDE = 3\nunused = seed = 1", True),
        ("dtype=int", "dtype=float", False),
        ("int = 7", "int = 5", False),
        ('"shift": 0', '"shift": 1', False),
        ("[int] = 1", "[int] = 2", False),
        ("sign=1", "sign=-1", False),
        ("self.sign * self", "-self.sign * self", False),
    ],
)
def test_only_a_change_of_code_or_values_changes_the_digest(notebook, old, new, is_same):
    assert old in CELL
    notebook(CELL)
    before = code_of("__main__:Mine")
    notebook(CELL.replace(old, new))
    assert (code_of("__main__:Mine") == before) == is_same


def test_an_edit_under_a_scripts_main_guard_changes_the_digest(tmp_path, knobs):
    def digest(agent):
        body = agent.replace("\n", "\n    ")
        script = tmp_path / f"script{next(_cells)}.py"
        script.write_text(f"if __name__ == '__main__':{body}\n    code = code_of('__main__:Signed')")
        return runpy.run_path(str(script), {"code_of": code_of}, "__main__")["code"]

    assert digest(AGENT) == digest("\n# A comment." + AGENT) != digest(AGENT.replace("SIGN *", "SIGN +"))


def test_a_class_without_source_is_the_same_only_until_it_is_defined_again(notebook):
    notebook(CELL, keeps_text=False)
    before = code_of("__main__:Mine")
    assert code_of("__main__:Mine") == before
    notebook(CELL.replace("self.sign * self", "-self.sign * self"), keeps_text=False)
    assert code_of("__main__:Mine") != before
