import numpy as np
import pandas as pd
import pytest

import fairrec_gym
from fairrec_gym import InputError
from fairrec_gym.audit.report import audit_tables, draw_audit, leads_table, verdict_table
from fairrec_gym.audit.transfer import SKEWS, Trial, measure_transfer
from fairrec_gym.audit.world import AUDIT_FILES, audit_world
from fairrec_gym.envs.scenario import Scenario
from tests.logs import CUSTOM, small_log

pytestmark = pytest.mark.filterwarnings("ignore:This world has only")

JESTER = "FairRec-Jester-v0"


def test_the_tables_of_hand_made_rows():
    """b and quota change places, so two of the three pairs agree."""
    returns = {"simulated": {"a": 3.0, "b": 2.0, "quota": 1.0}, "real": {"a": 2.0, "b": 1.0, "quota": 1.5}}
    precision = {"simulated": {"a": 0.8, "b": 0.7, "quota": 0.4}, "real": {"a": 0.6, "b": 0.4, "quota": 0.6}}
    hits = {"simulated": [8, 5, 0, 0, 0], "real": [6, 6, 0, 0, 0]}
    rows = [
        {"skew": 1.0, "agent": agent, "steps": 10, "side": side, "users": 5, "return": value}
        | {"precision": precision[side][agent], "shown": [10, 20, 10, 10, 0], "hits": hits[side]}
        for side, values in returns.items()
        for agent, value in values.items()
    ]
    verdict, leads = (table(pd.DataFrame(rows[::-1])) for table in (verdict_table, leads_table))
    assert verdict.rows == [
        ["skew 1", "0.33", "+0.100", "0.233", "+0.200", "-0.050", "+0.000", "+0.000", "n/a"]
    ]
    assert [row[1:5] for row in leads.rows] == [
        ["a", "3.00 / 2.00", "+1.00 / +1.00", "+2.00 / +0.50"],
        ["b", "2.00 / 1.00", "+1.00 / -0.50", "+1.00 / -0.50"],
        ["quota", "1.00 / 1.50", "", "+0.00 / +0.00"],
    ]


@pytest.mark.slow
def test_a_full_matrix_is_audited_at_each_skew_against_its_own_answers(full_matrix, tmp_path):
    audit = audit_world(Scenario.of(JESTER), Trial(["mf"]))
    rows = audit.transfer.set_index(["skew", "agent", "side"])
    for skew in SKEWS:
        for side, simulator in {"simulated": "bpmf", "real": "real"}.items():
            result = fairrec_gym.train("mf", JESTER, sample_skew=skew, simulator=simulator).evaluate()
            row = rows.loc[skew, "mf", side]
            assert (row["return"], sum(row["hits"])) == (result.summary["return"], result.steps["hit"].sum())
    assert audit.selection["gap"] > 0.05
    AUDIT_FILES.write(tmp_path / "audit.json", audit.as_json())
    assert audit_tables(AUDIT_FILES.read(tmp_path / "audit.json")) == audit_tables(audit)
    draw_audit(audit, tmp_path / "audit.png")
    assert (tmp_path / "audit.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("protocol", ["strict", "logged"])
def test_a_log_is_compared_with_logged_on_the_same_users(protocol):
    keywords = {"ratings": small_log(), "horizon": 5}
    rows = measure_transfer(Scenario.of(CUSTOM, protocol=protocol, **keywords), Trial(["mf"]))
    strict, logged = (
        fairrec_gym.train("mf", CUSTOM, protocol=name, **keywords)
        .evaluate()
        .users.set_index("user")["return"]
        for name in ("strict", "logged")
    )
    assert len(logged) < len(strict)
    expected = [strict[logged.index].mean(), logged.mean()]
    np.testing.assert_allclose(rows.loc[rows["agent"] == "mf", "return"], expected)


@pytest.mark.parametrize("keywords", [{"protocol": "published"}, {"horizon": 30}])
def test_without_real_answers_to_compare_with_there_are_no_rows(keywords):
    assert measure_transfer(Scenario.of(CUSTOM, ratings=small_log(), **keywords), Trial(["mf"])) is None


@pytest.mark.parametrize(("agent", "message"), [("oracle", "reads the simulator"), ("quota", "compare with")])
def test_a_trial_that_says_nothing_is_refused(agent, message):
    with pytest.raises(InputError, match=message):
        Trial([agent])


def test_an_audit_that_lacks_a_part_is_named_as_damaged(tmp_path):
    (tmp_path / "audit.json").write_text('{"format": 3, "env": "FairRec-Jester-v0"}')
    with pytest.raises(InputError, match=r"audit.json is damaged \(world"):
        AUDIT_FILES.read(tmp_path / "audit.json")
