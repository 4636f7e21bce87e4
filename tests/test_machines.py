"""Read-only containers, full disks, macOS's limit on open files, Windows' encodings and old libraries."""

import ast
import configparser
import io
import os
import shutil
import socket
import subprocess
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

import gymnasium as gym
import pandas as pd
import psutil
import pytest
from packaging.requirements import Requirement

import fairrec_gym
from fairrec_gym.cli import main
from fairrec_gym.experiments.bench import bench
from tests.experiments.sweeps import ENV, FAIRREC, wait_until, write_market

pytestmark = pytest.mark.filterwarnings("ignore:This world has only")

ROOT = Path(__file__).parents[1]
PACKAGE = Path(fairrec_gym.__file__).parent
ALWAYS_BINARY = ("archive.open", "zipped.open", "Image.open", "os.open")


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    """Keywords for a small log. One of its suppliers has a name that cp1252 cannot spell."""
    return write_market(tmp_path_factory.mktemp("market"), suppliers=["書店", "Zoë"])


def settings(keywords):
    return [word for name, value in keywords.items() for word in ("--set", f"{name}={value}")]


def python(code, folder, **variables):
    """What `code` prints, in a new process."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def calls():
    """Each call in the source: its place, the last word of what is called, and its node."""
    for folder in ("fairrec_gym", "agents", "baselines", "benchmarks", "examples"):
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Call):
                    name = ast.unparse(node.func).rpartition(".")[2]
                    yield f"{path.relative_to(ROOT)}:{node.lineno}", name, node


def check_a_step(market, folder, preamble="", **variables):
    """A new process, which has to compile the step, gets the reward that this one does."""
    env = gym.make(ENV, action="item", **market)
    env.reset(seed=0)
    reward = env.step(int(env.unwrapped.action_masks().argmax()))[1]
    code = f"""
import gymnasium as gym, fairrec_gym
{preamble}
env = gym.make({ENV!r}, action="item", **{market!r})
env.reset(seed=0)
print(env.step(int(env.unwrapped.action_masks().argmax()))[1])
"""
    # The world is fitted here, and the step is not optimised there, to spare most of the compiling.
    assert float(python(code, folder, NUMBA_OPT=0, **variables)) == pytest.approx(reward)


@pytest.mark.slow
def test_an_environment_steps_where_neither_the_install_nor_the_home_can_be_written(market, tmp_path):
    # Permissions do not stop root. A file in the place of each folder that would be written does.
    shutil.copytree(PACKAGE, tmp_path / "fairrec_gym", ignore=shutil.ignore_patterns("__pycache__"))
    for module in list(tmp_path.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    before = set(tmp_path.rglob("*"))
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], tmp_path / "home")
    check_a_step(market, tmp_path, f"assert fairrec_gym.__file__.startswith({str(tmp_path)!r})", **folders)
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.slow
def test_an_environment_steps_on_a_full_disk(market, tmp_path):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"  # bytes
    check_a_step(market, tmp_path, no_room, NUMBA_CACHE_DIR=tmp_path, PYTHONDONTWRITEBYTECODE=1)
    assert {path.is_dir() for path in tmp_path.rglob("*")} == {True}


@pytest.mark.slow
def test_a_full_disk_under_numbas_cache_neither_fails_nor_brings_back_old_code(tmp_path):
    code = """
import runpy
from pathlib import Path
from tests.limits import disk_full_after

SOURCE = "from fairrec_gym.compiled import jit\\n@jit(cache=True)\\ndef answer(): return "
answer = lambda: runpy.run_path("module.py", run_name="__main__")["answer"]
Path("module.py").write_text(SOURCE + "1")
print(answer()())
(index,) = Path("cache").rglob("*.nbi")
Path("module.py").write_text(SOURCE + "22")
for room in (0, index.stat().st_size + 100):  # for nothing, and for the index but not the code
    with disk_full_after(room):
        print(answer()())
print(answer()())
reloaded = answer()
print(reloaded(), len(reloaded.stats.cache_hits))
"""
    paths = os.pathsep.join([str(ROOT), os.environ["PYTHONPATH"]])
    output = python(code, tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache", PYTHONPATH=paths)
    assert output.split() == ["1", "22", "22", "22", "22", "1"]


def test_no_function_is_cached_by_numbas_own_decorators():
    for place, name, node in calls():
        if any(keyword.arg == "cache" for keyword in node.keywords):
            assert ast.unparse(node.func) in ("jit", "kernel"), (
                f"{place}: use fairrec_gym.compiled, not {name}"
            )


@pytest.mark.slow
def test_a_sweep_stays_within_the_limit_on_open_files(market, tmp_path):
    """16 workers under a limit of 256, in small: few enough fit that the test is cheap."""
    limited = ["sh", "-c", 'ulimit -n 72 && exec "$@"', "sh"]
    sweep = ["bench", "--env", ENV, "--agents", "random", "--seeds", "8", "--workers", "16", "--out", "out"]
    done = subprocess.run(
        [*limited, *FAIRREC, *sweep, *settings(market)], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "`ulimit -n` leaves room for" in done.stderr
    assert "of 16 workers." in done.stderr
    assert len(pd.read_csv(tmp_path / "out/results.csv")) == 16


STALLS = """
import os, pathlib, time
from fairrec_gym.baselines.scores import Random

class Stalls(Random):
    def policy(self):
        pathlib.Path(f"{os.getpid()}.pid").touch()
        time.sleep(600)
"""


@pytest.mark.slow
def test_a_worker_ends_with_a_killed_sweep_that_nobody_has_reaped(market, tmp_path):
    (tmp_path / "mine.py").write_text(STALLS)
    line = ["bench", "--env", ENV, "--agents", "mine:Stalls", "--seeds", "1", "--workers", "1"]
    with subprocess.Popen([*FAIRREC, *line, "--out", "out", *settings(market)], cwd=tmp_path) as sweep:
        try:
            wait_until(lambda: list(tmp_path.glob("*.pid")) or sweep.poll() is not None)
            worker = psutil.Process(int(next(tmp_path.glob("*.pid")).stem))
        finally:
            sweep.kill()
        with suppress(psutil.NoSuchProcess):
            wait_until(lambda: worker.status() == psutil.STATUS_ZOMBIE)
        assert psutil.Process(sweep.pid).status() == psutil.STATUS_ZOMBIE


@pytest.fixture
def bench_on_ray(market, tmp_path, monkeypatch):
    """`bench` at an address, beside a `ray` module that only says when it is imported."""
    (tmp_path / "ray.py").write_text("raise ImportError('Ray was called')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "ray", raising=False)
    return lambda address: bench(ENV, "random", seeds=1, out=tmp_path / "out", ray=address, **market)


@pytest.mark.parametrize("form", ["127.0.0.1:{}", "ray://127.0.0.1:{}", "127.0.0.1", "127.0.0.1:port"])
def test_a_ray_address_where_nothing_listens_is_refused(form, bench_on_ray):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(fairrec_gym.InputError, match=r"No Ray cluster answers .* `ray start --head`"):
            bench_on_ray(form.format(closed.getsockname()[1]))


def printed(encoding, action):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)) as output:
        action()
    return output.buffer.getvalue().decode(encoding)


def run_command(arguments, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["fairrec", *arguments])
    monkeypatch.setattr("warnings.formatwarning", None)  # `main` sets it for good
    with pytest.raises(SystemExit) as ended:
        main()
    assert not ended.value.code


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.parametrize("line", ["inspect", f"recommend quota --env {ENV} --user 007"])
def test_a_command_escapes_a_name_that_its_output_cannot_spell(line, encoding, market, monkeypatch):
    text = printed(encoding, lambda: run_command([*line.split(), *settings(market)], monkeypatch))
    assert r"\u66f8\u5e97" in text
    assert ("Zoë" if encoding == "cp1252" else r"Zo\xeb") in text


@pytest.mark.slow
def test_the_ile_table_is_printed_in_cp1252_and_stored_in_utf8(market, tmp_path, monkeypatch):
    line = ["reproduce", "ile", "--no-ml-1m", "--seeds", "1", "--epochs", "1", "--no-sweep"]
    paths = ["--goodreads", market["ratings"], "--out", str(tmp_path)]
    assert r"ile-std, \u03bb=0.3" in printed("cp1252", lambda: run_command([*line, *paths], monkeypatch))
    assert "ile-std, λ=0.3".encode() in (tmp_path / "table.md").read_bytes()


@pytest.mark.parametrize(("encoding", "title"), [("ascii", r"\u03bb"), ("utf-8", "λ")])
def test_human_rendering_escapes_only_what_the_output_cannot_spell(encoding, title, market):
    titles = {f"{item:04}": "λ" for item in range(40)}
    env = gym.make(ENV, render_mode="human", **market | {"titles": titles})
    env.reset(seed=0)
    assert f"1. {title} [" in printed(encoding, lambda: env.step(env.action_space.sample()))


def test_every_text_file_is_opened_with_an_encoding():
    unstated = []
    for place, name, node in calls():
        words = {str(argument.value) for argument in node.args if isinstance(argument, ast.Constant)}
        positional = len(node.args) > {"read_text": 0, "write_text": 1}.get(name, 2)
        stated = positional or any(keyword.arg == "encoding" for keyword in node.keywords)
        binary = ast.unparse(node.func) in ALWAYS_BINARY or {"rb", "wb", "w+b", "r+b", "a+b"} & words
        if name in ("open", "read_text", "write_text") and not stated and not binary:
            unstated.append(place)
    assert not unstated


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("pooch", "1.8.1"),  # a download has no timeout
        ("stable-baselines3", "2.8.0"),  # refuses gymnasium 1.4
        ("tensorboard", "2.17.0"),  # uses names that NumPy 2 removed
        ("typer", "0.16.0"),  # prints an empty error under the help
    ],
)
def test_a_version_that_is_known_not_to_work_is_ruled_out(name, version):
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg", encoding="utf-8")
    requirements = map(Requirement, config["options"]["install_requires"].split())
    assert version not in next(each.specifier for each in requirements if each.name == name)
