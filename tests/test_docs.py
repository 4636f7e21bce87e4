"""The manual's code runs, at a small size, and its links lead somewhere. Pages are found, not listed."""

import re
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
import typer

import fairrec_gym
from fairrec_gym.cli import app
from fairrec_gym.data import synthetic
from fairrec_gym.data.datasets import DATASETS, NamedDataset
from fairrec_gym.experiments import bench, sweep
from fairrec_gym.experiments.workers import Failure, run_job

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
NOT_CODE = {"py", "text", "mermaid", "json"}
COLUMN = 84  # characters of code that the site shows on a laptop

STEPS = 2200  # enough for a first update of each of our agents
SMALLER = {
    r"FairRec-(?!Custom)[A-Z]\w*": "FairRec-Synthetic",
    r'(?<=--data )ml-1m|(?<=")(ml-100k|ml-1m|coat)(?=")': "synthetic",
    r"150_000": str(STEPS),
    r"seeds=\d+": "seeds=1",
}
# The last value of an option wins.
SMALL_OPTIONS = {
    "train": f"--steps {STEPS}",
    "bench": f"--steps {STEPS} --seeds 1",
    "rank": "--epochs 1",
    "audit": "--no-transfer",
    "collect": "--steps 600 --seeds 1",
}
# Any other line that is not a `fairrec` command fails. One that is, is still parsed.
NOT_RUN = {
    "pip install ": "it changes the installation",
    "make ": "it sets up .venv and takes minutes",
    "pdflatex ": "it needs TeX; tests/experiments/test_tutorial.py compiles it",
    "tensorboard ": "it starts a server",
    "python benchmarks/": "it measures for minutes",
    "--agents bc,cql": "it needs Tianshou; tests/offline runs it among the extras",
    " --ray ": "it needs a cluster",
    "fairrec suite ": "its anchors are of whole logs; tests/experiments/test_suite.py runs the trial",
    "fairrec reproduce ": "it needs the papers' data; tests/papers runs it small",
}
# Names that a fragment takes from the reader's own program.
GIVEN = {
    "docs/papers/ile.md": {
        "losses": torch.rand(4),
        "item_groups": torch.arange(4),
        "positives": torch.arange(4),
    },
}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    found = FENCE.findall(page.read_text("utf-8"))
    return [(language, code) for language, code in found if language not in NOT_CODE]


def commands(code):
    return [shlex.join(words) for line in code.replace("\\\n", " ").splitlines() if (words := split(line))]


def why_not_run(line):
    return next((reason for text, reason in NOT_RUN.items() if text in line), None)


split = partial(shlex.split, comments=True)
LINES = [line for page in PAGES for kind, code in blocks(page) if kind == "sh" for line in commands(code)]


@pytest.fixture(scope="module")
def small_log(tmp_path_factory):
    """A smaller synthetic log. The cache knows a named log by its name, so it gets a cache of its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAIRREC_CACHE", str(tmp_path_factory.mktemp("worlds")))
        generate = partial(synthetic.generate, users=560, items=150, ratings_per_user=40)
        patch.setitem(DATASETS, "synthetic", NamedDataset((), generate))
        yield generate().ratings


@pytest.fixture
def desk(small_log, tmp_path, monkeypatch):
    """A working folder with the files that the pages name, and small defaults."""
    users, items = small_log.users.ids, small_log.items.ids
    log = {"user": users[small_log.user_rows], "item": items[small_log.item_rows], "rating": small_log.values}
    pd.DataFrame(log).to_csv(tmp_path / "log.csv", index=False)
    plays = pd.DataFrame(log).groupby("user").sample(4, random_state=0)
    plays.to_csv(
        tmp_path / "user_artists.dat", sep="\t", header=["userID", "artistID", "weight"], index=False
    )
    pd.DataFrame({"id": items, "name": "A band"}).to_csv(tmp_path / "artists.dat", sep="\t", index=False)
    suppliers = np.resize(["Ace", "Penguin", "Tor"], len(items))
    pd.DataFrame({"item": items, "supplier": suppliers}).to_csv(tmp_path / "suppliers.csv", index=False)
    pd.DataFrame({"item": items, "title": "A title"}).to_csv(tmp_path / "items.csv", index=False)
    films = pd.DataFrame({"item": items, **dict.fromkeys("abcde", "x"), "director": suppliers})
    films.to_csv(tmp_path / "movies_extrainfos.dat", sep="\t", header=False, index=False)
    for name, ids in (("users0.csv", users), ("items0.csv", items)):
        vectors = pd.DataFrame(np.random.default_rng(0).normal(size=(len(ids), 4)), ids)
        vectors.add_prefix("f").to_csv(tmp_path / name, index_label="id")
    shutil.copy(ROOT / "examples/my_agent.py", tmp_path)
    (tmp_path / "my_module.py").write_text("from my_agent import CorrectedMF as MyAgent\n", "utf-8")

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for function in (fairrec_gym.train, bench.bench):
        monkeypatch.setitem(function.__kwdefaults__, "steps", STEPS)
    monkeypatch.setattr(sweep, "run_locally", first_and_last)
    monkeypatch.setattr(bench, "write_bench_files", lambda *_: None)  # tests/experiments/report draws them
    ids = set(gymnasium.registry)
    yield tmp_path
    for env_id in set(gymnasium.registry) - ids:
        del gymnasium.registry[env_id]
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


def first_and_last(jobs, workers):
    """In this process. Planning has already checked the agents, options and keywords of the others."""
    for job in (*jobs[:1], *jobs[1:][-1:]):
        outcome = run_job(job)
        assert not isinstance(outcome, Failure), outcome
        yield job, outcome


def run_command(line):
    program, *arguments = split(line)
    assert program == "fairrec", f"Make it a fairrec command, or give the reason in NOT_RUN: {line}"
    arguments += split(SMALL_OPTIONS.get(arguments[0], ""))
    assert not typer.main.get_command(app).main(arguments, standalone_mode=False), line


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name_of)
def test_a_pages_blocks_run_in_order(page, desk):
    names = dict(GIVEN.get(name_of(page), {}))
    for language, code in blocks(page):
        assert language in ("python", "sh"), f"Mark the block as python, sh, or one of {NOT_CODE}:\n{code}"
        for pattern, smaller in SMALLER.items():
            code = re.sub(pattern, smaller, code)
        if language == "sh":
            for line in commands(code):
                if not why_not_run(line):
                    run_command(line)
        elif file := re.match(r"# (\w+\.py)\n", code):
            (desk / file[1]).write_text(code, "utf-8")
        else:
            exec(compile(code, name_of(page), "exec"), names)


@pytest.mark.parametrize("line", sorted(set(filter(why_not_run, LINES))))
def test_a_command_that_cannot_run_here_names_real_things(line):
    program, *arguments = split(line)
    if program == "fairrec":
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context(program, arguments)
    elif program == "make":
        assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text("utf-8")
    elif program == "python":
        assert (ROOT / arguments[0]).is_file()
    pytest.skip(f"Not run, since {why_not_run(line)}: {line}")


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """(path, anchor) of each relative link."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "code", prose(page)))
    parts = [target.partition("#") for target in targets if "://" not in target]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    assert [path for path, _ in links(page) if not path.exists()] == []
    assert [(path, anchor) for path, anchor in links(page) if anchor and anchor not in anchors(path)] == []


SOURCE_PATH = re.compile(r"`((?:\w+/)+(?:\w+\.pyi?)?|\w+\.py)`")
# Folders of data sets, and what the reader's own runs and builds write.
NOT_SOURCE = {*DATASETS, "agent", "figures", "runs", "site", "weights"}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_source_paths_exist(page):
    """A path starts at the repository, the package, the examples or the benchmarks."""
    paths = {path for path in SOURCE_PATH.findall(prose(page)) if path.split("/")[0] not in NOT_SOURCE}
    paths -= set(re.findall(r"^# (\w+\.py)$", page.read_text("utf-8"), re.MULTILINE))
    folders = [ROOT, ROOT / "fairrec_gym", ROOT / "examples", ROOT / "benchmarks"]
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []


def test_the_rows_that_development_shows_are_those_that_tests_add():
    page = (ROOT / "docs/development.md").read_text("utf-8")
    rows = re.findall(r"# As in (\S+)\n(.*?)\n```", page, re.DOTALL)
    assert len(rows) == 3
    assert [row for test, row in rows if row not in (ROOT / test).read_text("utf-8")] == []


@pytest.mark.parametrize("page", [PAGES[0], *PAGES[2:]], ids=name_of)
def test_code_fits_the_sites_column(page):
    lines = [line for _, code in FENCE.findall(page.read_text("utf-8")) for line in code.splitlines()]
    assert [line for line in lines if len(line) > COLUMN] == []


def test_the_site_lists_every_page():
    listed = re.findall(r"\S+\.md$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.MULTILINE)
    assert set(PAGES[2:]) - {ROOT / "docs" / name for name in listed} == set()


def test_the_reference_lists_every_export_and_each_name_has_a_docstring():
    names = re.findall(r"^- `(fairrec_gym\.[\w.]+)`", prose(ROOT / "docs/reference.md"), re.MULTILINE)
    assert {f"fairrec_gym.{name}" for name in fairrec_gym.__all__} <= set(names)
    assert [name for name in names if not resolve_name(":".join(name.rsplit(".", 1))).__doc__] == []
