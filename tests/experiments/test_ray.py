import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from tests.examples.learning import LEARNABLE, STEPS, printed_return, return_to_beat
from tests.experiments.sweeps import FAIRREC, arguments, figures, wait_until, write_agents, write_market

pytestmark = pytest.mark.extras


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """The address of a Ray instance on loopback, which has its own folder and an empty cache."""
    home = tmp_path / "cluster"
    home.mkdir()
    # Without this file Ray asks the clouds' metadata servers where it is, even with usage statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On any system, this means loopback.
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_REPORT_URL", "")  # `ray start` would still report that they are off.
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    monkeypatch.setenv("TOY_NOTES", str(tmp_path))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    own = os.environ | {"FAIRREC_CACHE": str(home / "cache"), "FAIRREC_DATA": str(home / "data")}
    start = [
        Path(sys.executable).with_name("ray"),
        "start",
        "--head",
        "--block",
        "--num-cpus=1",
        f"--port={port}",
    ]
    quiet = ["--node-ip-address=127.0.0.1", "--include-dashboard=false", "--disable-usage-stats"]
    # A socket's path must be short, which pytest's folders are not.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        room = [f"--temp-dir={scratch}", "--object-store-memory=100000000"]
        with subprocess.Popen([*start, *quiet, *room], cwd=home, env=own) as head:
            try:
                wait_until(lambda: Path(scratch, "ray_current_cluster").exists() or head.poll() is not None)
                assert head.poll() is None
                yield f"127.0.0.1:{port}"
            finally:
                head.terminate()


def test_rllib_learns_to_beat_a_random_candidate(cluster, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", cluster)
    script = Path(__file__).parents[2] / "examples" / "rllib_ppo.py"

    def earned(steps):
        command = [sys.executable, script, LEARNABLE, str(steps)]
        return printed_return(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)

    assert earned(STEPS) > return_to_beat() > earned(0)


def test_a_cluster_without_our_files_gives_the_local_results_though_a_worker_is_killed(cluster, tmp_path):
    desk, note = tmp_path / "desk", tmp_path / "stalled"
    desk.mkdir()
    write_agents(desk, "toys")
    (desk / "mine.py").write_text("import toys\nclass Stalls(toys.StallsOnce): pass\n")
    # Relative paths, which lead nowhere from the cluster's folder.
    keywords = {name: Path(str(value)).name for name, value in write_market(desk).items()}
    command = [*FAIRREC, *arguments(keywords), "--seeds", "2", "--agents", "mine:Stalls,oracle,toys:Raises"]

    with subprocess.Popen([*command, "--ray", cluster, "--out", "remote"], cwd=desk) as sweep:
        wait_until(lambda: note.exists() or sweep.poll() is not None)
        os.kill(int(note.read_text()), signal.SIGKILL)
    local = subprocess.run([*command, "--out", "local"], cwd=desk, check=False)

    assert sweep.returncode == local.returncode == 1
    assert len(figures(desk / "remote")) == 6
    pd.testing.assert_frame_equal(figures(desk / "remote"), figures(desk / "local"), check_exact=True)
    assert (desk / "remote/users.csv").read_bytes() == (desk / "local/users.csv").read_bytes()
    assert ["no <b>luck" in path.read_text() for path in desk.glob("remote/runs/*/*.failed.txt")] == [
        True
    ] * 2
    assert not (tmp_path / "cluster/cache").exists()


def test_a_cluster_without_our_entrant_gives_the_local_score_of_the_suite(cluster, tmp_path):
    page = (Path(__file__).parents[2] / "docs/suite.md").read_text("utf-8")
    (tmp_path / "mine.py").write_text(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0])
    command = [*FAIRREC, "suite", "mine:train", "--data", "synthetic", "--seeds", "1", "--steps", "20000"]

    subprocess.run([*command, "--ray", cluster, "--out", "remote"], cwd=tmp_path, check=True)
    subprocess.run([*command, "--workers", "1", "--out", "local"], cwd=tmp_path, check=True)

    remote = figures(tmp_path / "remote")
    assert remote["score"].mean() > 0.15
    pd.testing.assert_frame_equal(remote, figures(tmp_path / "local"), check_exact=True)
