import gzip
import json
import os
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest

import fairrec_gym
from fairrec_gym.errors import InputError
from fairrec_gym.experiments import plan
from fairrec_gym.experiments.bench import bench
from fairrec_gym.experiments.sweep import SweepFolder
from fairrec_gym.experiments.workers import run_job
from fairrec_gym.harness.runs import train
from tests.experiments.sweeps import (
    ENV,
    FAIRREC,
    STEPS,
    SUPPLIERS,
    arguments,
    contents,
    figures,
    wait_until,
    write_agents,
    write_market,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:This world has only"),
    pytest.mark.usefixtures("no_report"),
]


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    home = tmp_path_factory.mktemp("swept")
    keywords, source = write_market(home), write_agents(home, "toys")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(home)
        patch.setenv("TOY_NOTES", str(home))
        patch.setenv("OPENBLAS_NUM_THREADS", "2")
        call = {"seeds": 2, "steps": STEPS, "workers": 1, "fresh_imports": True}
        done = bench(ENV, ["toys:Witness", "random"], out=home / "out", **call, **keywords)
        yield SimpleNamespace(home=home, keywords=keywords, source=source, done=done, out=home / "out")


@pytest.fixture
def again(swept, tmp_path):
    """Another call into a copy of the swept folder."""
    out = shutil.copytree(swept.out, tmp_path / "copy")

    def call(agents=("toys:Witness", "random"), **changes):
        return bench(
            ENV, agents, out=out, **{"seeds": 2, "steps": STEPS, "workers": 1} | swept.keywords | changes
        )

    call.out, call.runs = out, out / "runs" / ENV
    return call


def test_run_s_is_what_train_gives_with_seed_s_in_world_s(swept):
    rows = swept.done.results.set_index(["agent", "seed"])
    assert sorted(rows.index) == [(a, s) for a in ("quota", "random", "toys:Witness") for s in (0, 1)]
    result = train("random", ENV, steps=STEPS, seed=1, world_seed=1, **swept.keywords).evaluate()
    assert rows.loc["random", 1][list(result.summary)].to_dict() == result.summary
    assert rows.loc["random", 1]["world"] == result.fingerprint != rows.loc["random", 0]["world"]


def test_one_single_threaded_worker_serves_run_after_run(swept):
    first, second = ((swept.home / f"witness-{seed}").read_text().split() for seed in (0, 1))
    assert first == second
    assert first[0] != str(os.getpid())
    assert first[1] == "1"


def test_csv_files_keep_ids_disarm_formulas_and_hold_no_path(swept):
    users = pd.read_csv(swept.out / "users.csv", dtype={"user": str})
    assert set(users["user"]) <= {f"{user:03}" for user in range(80)}
    means = users.groupby(["agent", "seed"])["return"].mean()
    assert means.tolist() == pytest.approx(figures(swept.out)["return"].tolist())
    assert set(pd.read_csv(swept.out / "groups.csv")["group"]) == {"'=1+1", *SUPPLIERS[1:]}
    assert not any(str(swept.home) in path.read_text("utf-8") for path in swept.out.glob("*.*"))


def test_an_instalment_makes_only_what_is_missing_and_reports_on_all(swept, again, tmp_path):
    (again.runs / "random.seed1.json.gz").unlink()
    before = contents(again.runs)
    moved = shutil.copy(swept.keywords["ratings"], tmp_path)
    done = again(["random"], ratings=moved, fairness_weights=[0.5])
    assert before.items() <= contents(again.runs).items()
    assert (again.runs / "random.seed1.weight0.5.json.gz").exists()
    assert done.results["fairness_weight"].value_counts().to_dict() == {0.5: 4}
    pd.testing.assert_frame_equal(figures(again.out).head(6), figures(swept.out), check_dtype=False)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"steps": 480}, "steps=240, and this sweep has steps=480"),
        ({"horizon": 5}, "horizon=6, and this sweep has horizon=5"),
        ({"weights": {SUPPLIERS[0]: 2}}, "weights=None, and this sweep has weights={"),
        ({"options": {"toys:Witness": {"prior": 2}}}, "prior unset.*prior=2. Delete .*toys-Witness.seed"),
    ],
)
def test_other_settings_are_refused_by_name_and_nothing_is_lost(again, changes, named):
    before = {path: content for path, (content, _) in contents(again.out).items()}
    with pytest.raises(InputError, match=named):
        again(**changes)
    assert {path: content for path, (content, _) in contents(again.out).items()} == before


def test_edited_data_and_names_are_refused(again, tmp_path):
    edited = write_market(tmp_path, suppliers=[*SUPPLIERS[:3], "書店 renamed"])
    with pytest.raises(InputError, match="other titles or group names"):
        again(**edited)
    pd.read_csv(edited["ratings"], dtype=str).iloc[1:].to_csv(edited["ratings"], index=False)
    with pytest.raises(InputError, match="other data"):
        again(ratings=edited["ratings"])


def test_an_edited_agent_and_a_release_with_other_results_are_refused(swept, again, monkeypatch):
    source = swept.source.read_text()
    swept.source.write_text(source + "EDITED = 1\n")
    try:
        with pytest.raises(InputError, match="toys was edited after it was imported"):
            again()
    finally:
        swept.source.write_text(source)
    monkeypatch.setattr(plan, "__version__", "9")
    assert len(again().results) == 6
    monkeypatch.setattr(plan, "results_version", lambda name, _: 9 if name == "random" else 1)
    assert len(again().results) == 6
    with pytest.raises(InputError, match=r"whose results differ. Delete .*random.seed"):
        again(seeds=3)
    monkeypatch.setattr("fairrec_gym.experiments.sweep.RESULTS_VERSION", 9)
    with pytest.raises(InputError, match="a release of fairrec-gym whose results differ"):
        again()


def test_data_that_changes_during_a_sweep_fails_the_run(swept):
    (job,) = plan.Plan([ENV], [plan.Entrant("mf", "mf")], 1, STEPS, swept.keywords).jobs()
    assert run_job(replace(job, world="as it was")).reason == "The data has changed since the sweep began."


def test_damaged_copied_and_newer_run_files_are_named(again):
    run = again.runs / "random.seed0.json.gz"
    whole = run.read_bytes()
    newer = gzip.compress(json.dumps(json.loads(gzip.decompress(whole)) | {"format": 9}).encode())
    other = (again.runs / "quota.seed0.json.gz").read_bytes()
    for content, message in ((whole[:-9], "is damaged"), (newer, "is in format 9"), (other, "is a copy")):
        run.write_bytes(content)
        with pytest.raises(InputError, match=f"{run.name} {message}"):
            again()


def test_a_folder_takes_one_sweep_at_a_time(again):
    with SweepFolder(again.out, "bench", ()).claimed(), pytest.raises(InputError, match="Another sweep"):
        again()


def test_files_of_others_are_never_overwritten(swept, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match="was not written by"):
        bench(ENV, "random", out=tmp_path, **swept.keywords)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    with pytest.raises(InputError, match="belongs to `fairrec bench`"):
        SweepFolder(swept.out, "reproduce a2fair", ())


def test_a_class_that_workers_cannot_import_is_refused(swept, tmp_path):
    class Local:
        pass

    with pytest.raises(InputError, match="top level of a module"):
        bench(ENV, Local, out=tmp_path, **swept.keywords)


def test_a_killed_sweep_leaves_no_worker_and_resumes_to_the_same_figures(swept, tmp_path, monkeypatch):
    monkeypatch.setenv("TOY_NOTES", str(tmp_path))
    out, note = tmp_path / "out", tmp_path / "stalled"
    command = [*FAIRREC, *arguments(swept.keywords), "--agents", "random,toys:StallsOnce", "--seeds", "2"]
    with subprocess.Popen([*command, "--out", out], cwd=swept.home) as sweep:
        try:
            wait_until(lambda: note.exists() or sweep.poll() is not None)
            worker = psutil.Process(int(note.read_text()))
        finally:
            sweep.kill()
    wait_until(lambda: _ended(worker))
    kept = contents(out / "runs")
    assert len(kept) == 4

    done = bench(
        ENV, ["random", "toys:StallsOnce"], seeds=2, steps=STEPS, workers=2, out=out, **swept.keywords
    )
    assert not done.failures
    assert kept.items() < contents(out / "runs").items()
    pd.testing.assert_frame_equal(figures(out).replace("toys:StallsOnce", "toys:Witness"), figures(swept.out))


def _ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def write_vectors(folder, keywords, seed):
    """The default encoder's vectors of that world, as a user's own."""
    visible = fairrec_gym.visible(ENV, world_seed=seed, **keywords)
    for side in ("user", "item"):
        frame = pd.DataFrame(getattr(visible, f"{side}_vectors"), getattr(visible, f"{side}_ids"))
        frame.add_prefix("f").to_csv(folder / f"{side}{seed}.csv", index_label=side)


def test_one_worlds_vectors_are_not_played_in_another(tmp_path):
    keywords = write_market(tmp_path)
    write_vectors(tmp_path, keywords, 0)
    own = {"user_vectors": tmp_path / "user0.csv", "item_vectors": tmp_path / "item0.csv"}
    with pytest.raises(InputError, match="leak the hidden ratings"):
        bench(ENV, ["mf"], seeds=2, steps=STEPS, out=tmp_path / "out", **keywords, **own)


def test_each_world_reads_its_own_vectors(tmp_path):
    keywords = write_market(tmp_path)
    for seed in range(2):
        write_vectors(tmp_path, keywords, seed)
    own = {f"{side}_vectors": tmp_path / f"{side}{{world_seed}}.csv" for side in ("user", "item")}
    rows = bench(
        ENV, ["mf"], seeds=2, steps=STEPS, workers=1, out=tmp_path / "out", **keywords, **own
    ).results
    expected = [
        train("mf", ENV, world_seed=seed, **keywords).evaluate().summary["return"] for seed in range(2)
    ]
    assert rows.query("agent == 'mf'").sort_values("seed")["return"].tolist() == pytest.approx(expected)
    assert rows["own_vectors"].all()

    train("mf", ENV, world_seed=1, out=tmp_path / "run", **keywords, **own)
    assert fairrec_gym.load_run(tmp_path / "run").evaluate().summary["return"] == pytest.approx(expected[1])
