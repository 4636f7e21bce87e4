import math

import pytest
from scipy import stats

from fairrec_gym.cli.printing import print_tables
from fairrec_gym.experiments.report.leaderboard import Estimate, Leaderboard, leaderboards, main_leaderboards
from fairrec_gym.experiments.report.leaderboard_tables import Layout, leaderboard_table, verdict
from fairrec_gym.experiments.report.plots import precision_and_fairness
from fairrec_gym.experiments.report.tables import Best
from tests.experiments.report.made_up import results, runs


def cells(table):
    return {row[0]: dict(zip(table.header, row, strict=True)) for row in table.rows}


def test_intervals_are_scipys():
    ours, theirs = [5.1, 6.3, 4.2, 7.7], [5.0, 6.0, 4.3, 7.2]
    board = Leaderboard(results(runs("a", ours), runs("quota", theirs)))
    for estimate, test in (
        (board.estimate("a", "return"), stats.ttest_1samp(ours, 0)),
        (board.difference("a"), stats.ttest_rel(ours, theirs)),
    ):
        ends = estimate.mean - estimate.margin, estimate.mean + estimate.margin
        assert ends == pytest.approx(tuple(test.confidence_interval(0.95)))


@pytest.mark.parametrize(
    ("values", "text"),
    [([1, 3], "2.000 ± 12.706"), ([2], "2.000"), ([1, math.inf], "∞"), ([], "n/a"), ([-1e-9], "0.000")],
)
def test_text_of_an_estimate(values, text):
    assert Estimate.of(values).text() == text


def bold(rows, column="Return"):
    table = leaderboard_table(Leaderboard(rows))
    return {agent for agent, row in cells(table).items() if isinstance(row[column], Best)}


def test_bold_is_the_best_and_all_that_their_paired_interval_does_not_part_from_it():
    # `close` has the nearer mean and intervals that overlap the best's, but it loses in every world.
    returns = {"best": [1, 5, 9], "close": [0.9, 4.9, 8.9], "noisy": [2, 3, 8], "quota": [-9, -5, 0]}
    rows = results(*(runs(agent, own, disparity=[-one for one in own]) for agent, own in returns.items()))
    assert bold(rows) == bold(rows, "Disparity") == {"best", "noisy"}


def test_equal_agents_are_bold_together():
    rows = results(runs("a", [0.3, 0.3], ufg=math.inf), runs("b", [0.1 + 0.2] * 2, ufg=math.inf))
    assert bold(rows) == bold(rows, "UFG") == {"a", "b"}


def test_luck_with_worlds_is_no_win():
    assert bold(results(runs("quota", [9, 9, 1]), runs("lucky", [8, 8]), runs("once", [10]))) == {"quota"}
    assert bold(results(runs("quota", [1]), runs("a", [2]))) == bold(runs("alone", [1, 2])) == set()


def test_each_form_of_a_table_shows_its_bold_and_says_what_it_means(capsys, monkeypatch):
    table = leaderboard_table(Leaderboard(results(runs("quota", [1, 1]), runs("a", [2, 2]))), ["return"])
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    forms = [(table.markdown(), "**2.000"), (table.latex(), r"\textbf{2.000")]
    print_tables([table])
    forms.append((capsys.readouterr().out, "**2.000"))
    monkeypatch.setenv("FORCE_COLOR", "1")
    print_tables([table])
    forms.append((capsys.readouterr().out, "\x1b[1m2.000"))
    for text, mark in forms:
        assert mark in text and mark.replace("2.", "1.") not in text
        assert "interval with it includes 0" in text


def test_a_ceiling_is_last_never_bold_and_off_the_front():
    oracle = runs("oracle", [9, 9], precision=1.0, propfair=0.9, ufg=math.inf, reads_hidden=True)
    board = Leaderboard(results(oracle, runs("quota", [1, 2]), runs("a", [2, 3], precision=0.6)))
    table = leaderboard_table(board)
    assert list(cells(table)) == ["a", "quota", "oracle (reads hidden data)"]
    assert isinstance(cells(table)["a"]["Return"], Best)
    assert not any(isinstance(cell, Best) for cell in table.rows[-1])
    assert cells(table)["oracle (reads hidden data)"]["UFG"] == "∞"
    assert board.front() == ["a"]


def test_an_agent_that_played_only_the_kind_world_does_not_lead():
    table = leaderboard_table(Leaderboard(results(runs("quota", [9, 1, 2]), runs("lucky", [8]))))
    assert list(cells(table)) == ["quota", "lucky"]
    assert (cells(table)["lucky"]["Return vs quota"], cells(table)["lucky"]["Worlds"]) == ("-1.000", "1")
    assert any("same worlds" in note for note in table.notes)


@pytest.mark.parametrize(
    ("metric", "front"), [("propfair", ["sharp", "even"]), ("disparity", ["sharp", "pooled"])]
)
def test_the_front_follows_the_tasks_fairness_metric(metric, front):
    points = {"sharp": (0.9, 0.7, 0.6), "even": (0.5, 0.9, 0.3), "pooled": (0.5, 0.8, 0.1)}
    parts = [
        runs(agent, [1], precision=precision, propfair=propfair, disparity=disparity, fairness_metric=metric)
        for agent, (precision, propfair, disparity) in points.items()
    ]
    assert Leaderboard(results(*parts)).front() == front


def test_own_vectors_and_few_users_are_noted():
    plain = leaderboard_table(Leaderboard(runs("quota", [1, 2])))
    marked = leaderboard_table(Leaderboard(runs("quota", [1, 2], own_vectors=True, test_users=40)))
    assert len(plain.notes) == 2
    assert "vectors are the user's own" in marked.notes[2]
    assert "40 test users" in marked.notes[3]


def test_weights_never_share_a_leaderboard():
    rows = results(
        runs("quota", [1]),
        runs("quota", [5], setting="fairness_weight=0.3"),
        runs("quota", [7], setting="fairness_weight=0.3", env="other"),
    )
    shown = {
        board.title: board.estimate("quota", "return").mean for board in main_leaderboards(leaderboards(rows))
    }
    assert shown == {"FairRec-ML1M-v0": 1, "other, fairness weight 0.3": 7}


def test_notes_tell_of_users_left_out_and_of_groups_that_a_visit_cannot_reach():
    def notes(**columns):
        return " ".join(leaderboard_table(Leaderboard(runs("quota", [1, 2], **columns))).notes)

    assert "Up to 398 of" in notes(users_left_out=[390, 398]) and "left out" not in notes()
    assert "episode has many visits" in notes(fairness_metric="disparity", reaches_every_group=False)
    assert "episode has many visits" not in notes(fairness_metric="disparity")


@pytest.mark.parametrize(("metric", "title"), [("propfair", "PropFair"), ("disparity", "Disparity")])
def test_the_fairness_metric_that_fits_comes_first(metric, title):
    header = leaderboard_table(Leaderboard(runs("quota", [1, 2], fairness_metric=metric))).header
    assert header[header.index("Precision") + 1] == title


def test_the_real_share_is_shown_where_it_was_recorded():
    old = runs("quota", [1, 2]).drop(columns="real_share")
    board = Leaderboard(results(old, runs("a", [2, 3], real_share=[0.25, 0.5])))
    table = leaderboard_table(board, ["return", "real_share"])
    assert (table.header[-1], [row[-1] for row in table.rows]) == ("Real share", ["0.375", "not recorded"])
    table = leaderboard_table(Leaderboard(old))
    assert "Real share" not in table.header and "was not recorded" in table.notes[1]


@pytest.mark.parametrize("columns", [1, 2])
def test_a_table_for_a_paper_says_how_much_is_simulated_and_shows_a_narrow_tail(columns):
    rows = results(runs("quota", [1], real_share=0.13), runs("a", [2], real_share=0.05, group_spread=0.004))
    latex = Layout(columns=columns).latex_table(Leaderboard(rows)).latex(columns)
    assert r"87\% to 95\% were simulated" in latex and r"\label{tab:FairRec-ML1M-v0}" in latex
    assert "Group spread" in latex and "& 0.004" in latex
    assert ("Real share" in latex) == (columns == 2)


def test_no_answer_of_the_synthetic_log_is_called_real():
    table = leaderboard_table(Leaderboard(runs("quota", [1], env="FairRec-Synthetic-v0", real_share=0.24)))
    assert "Real share" not in table.header
    assert "The log is synthetic, so every answer is simulated." in table.notes


@pytest.mark.parametrize("keywords", ['{"feedback": "implicit", "like_rate": 0.05}', "{}"])
def test_a_table_of_purchases_says_that_its_precision_is_assumed(keywords):
    notes = leaderboard_table(Leaderboard(runs("quota", [1], keywords=keywords))).notes
    assert ("follows from the assumed like_rate" in " ".join(notes)) == ("like_rate" in keywords)


def test_a_metric_that_was_not_measured_is_a_note_and_no_column():
    table = leaderboard_table(Leaderboard(runs("quota", [1])), ["return", "ndcg"])
    assert (table.header, table.notes[-1]) == (["Agent", "Return"], "These runs did not measure ndcg.")


def test_differences_are_paired_with_the_row_that_is_asked_for():
    rows = results(runs("quota", [1, 2]), runs("a", [4, 6]), runs("b", [3, 5]))
    shown = {
        agent: row["Return vs b"] for agent, row in cells(leaderboard_table(Leaderboard(rows, "b"))).items()
    }
    assert shown == {"a": "+1.000 ± 0.000", "b": "", "quota": "-2.500 ± 6.353"}


def test_under_a_bound_precision_ranks_and_those_that_broke_it_come_after():
    rows = results(
        runs("quota", [9, 9], precision=0.6, cost=0.0),
        runs("sharp", [1, 1], precision=0.7, cost=[0.11, 0.09]),
        runs("greedy", [5, 5], precision=0.9, cost=0.2, missed_bound=[True, False]),
    )
    table = leaderboard_table(Leaderboard(rows.assign(bound=0.1)))
    assert table.header[:4] == ["Agent", "Precision", "Precision vs quota", "Cost"]
    assert list(cells(table)) == ["sharp", "quota", "greedy (broke the bound)"]
    assert [isinstance(row[1], Best) for row in table.rows] == [True, False, False]
    assert "could not keep the bound on validation users: greedy." in table.notes[3]


def test_the_enlarged_panel_holds_the_users_own_rows():
    ours = ["quota", "mf", "price", "mmr", "random", "bandit", "fairco"]
    rows = results(*(runs(agent, [2]) for agent in ours), runs("Mine", [1], precision=0.1))
    enlarged = precision_and_fairness(Leaderboard(rows)).figure.axes[1]
    assert enlarged.get_ylim()[0] < 0.1


def test_the_verdict_calls_a_lead_a_win_only_if_it_is_clear_of_every_rival():
    best, close, noisy = runs("a", [1, 5, 9]), runs("quota", [0.9, 4.9, 8.9]), runs("noisy", [2, 3, 8])
    oracle = runs("oracle", [20, 20, 20], reads_hidden=True)
    lead = "by 0.100 ± 0.000 in return over quota (a paired 95% interval, from 3 worlds)"
    assert verdict(Leaderboard(results(best, close, oracle))).startswith(f"a wins {lead}")
    unclear = verdict(Leaderboard(results(best, close, noisy)))
    assert unclear == f"a leads {lead}, but does not clearly beat noisy."
    once = verdict(Leaderboard(results(runs("a", [3]), close)))
    assert once.startswith("a leads by 2.100 in return over quota, which may be chance")
    assert verdict(Leaderboard(results(close, oracle))) == "there is no contest, since only quota is ranked."


def test_under_a_bound_the_verdict_is_on_the_precision_of_those_that_kept_it():
    costs = {"mf": (0.9, 0.5), "price": (0.8, 0.1), "quota": (0.6, 0.05)}
    rows = results(*(runs(agent, [1, 1], precision=hits, cost=cost) for agent, (hits, cost) in costs.items()))
    assert "price wins by 0.200 ± 0.000 in precision over quota" in verdict(
        Leaderboard(rows.assign(bound=0.1))
    )
    assert verdict(Leaderboard(rows.assign(bound=0.01))).endswith("no agent kept the bound.")
