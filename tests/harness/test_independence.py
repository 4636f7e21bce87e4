"""A test episode does not depend on the others."""

import gc
import itertools
import math
import random
import threading
from dataclasses import dataclass

import gymnasium as gym
import numba
import numpy as np
import pytest
import torch

import fairrec_gym
from fairrec_gym import InputError, evaluate, train
from fairrec_gym.baselines.rerank import Quota
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.harness.checks import play_agent
from fairrec_gym.harness.copies import Copies
from fairrec_gym.harness.rollout import play
from tests.harness import mistakes
from tests.logs import CUSTOM, SYNTHETIC, small_log, synthetic

SHORT = {"horizon": 4}
REFUSED = "shows other items.*learns across episodes.*draws without a seed.*self.seed"
STREAMS = synthetic("-Platform")  # It has few episodes, so playing them alone is quick.


def visible(env_id=SYNTHETIC, **keywords):
    return fairrec_gym.visible(env_id, **SHORT | keywords)


@pytest.mark.slow
def test_a_policy_that_shares_answers_between_rows_gets_the_score_of_one_row_a_batch():
    agent = mistakes.SharesItsBatch(visible())
    result = evaluate(agent, SYNTHETIC)
    env = gym.make(SYNTHETIC, users="test", action="item", **SHORT).unwrapped
    for user, expected in zip(result.users["user"][:30], result.users["return"], strict=False):
        env.reset(options={"user": user})
        policy = agent.policy()
        assert sum(env.step(policy(None, env.context())[0])[1] for _ in range(4)) == pytest.approx(expected)


def test_on_the_platform_a_stream_may_learn_from_its_own_users_and_from_no_other_stream():
    agent = mistakes.SharesItsBatch(visible(synthetic("-Platform")))
    seen, learner = agent.visible.ratings, mistakes.Corrected(agent.visible)
    stream = evaluate(agent, synthetic("-Platform")).steps.query("episode == 0")
    for user, visit in stream.groupby("user", sort=False):
        row, items = seen.users.row(user), [seen.items.row(item) for item in visit["item"]]
        scores = learner.scores(np.array([row]))[0]
        scores[seen.item_rows[seen.user_rows == row]] = -np.inf
        assert items[0] == scores.argmax()
        learner.add(items[:-1], visit["relevance"].to_numpy()[:-1])


@dataclass(slots=True)
class Table:
    sums: np.ndarray


def acting_on(table):
    """`table()` gives the sums of all answers so far, which the policy adds to."""

    def act(_, context):
        np.add.at(table()[:800], *mistakes.last_answers(context))
        return context.best(table()[:800])

    return act


class Bandit(fairrec_gym.Agent):
    """Keeps what it learns from one episode for the next, in one of several places."""

    def __init__(self, visible, seed=0, place="slots"):
        super().__init__(visible, seed)
        self.place, self.lock, self.lazy = place, threading.Lock(), None
        self.slots, self.large, self.tensor = Table(np.zeros(800)), np.zeros(10**5), torch.zeros(10**5)
        self.visible.item_vectors[:, 0] = 0

    def table(self):
        if self.lazy is None:
            self.lazy = np.zeros(800)
        places = {"slots": self.slots.sums, "tensor": self.tensor.numpy()}
        return (vars(self) | places | {"visible": self.visible.item_vectors[:, 0]})[self.place]

    def policy(self):
        return acting_on(self.table)


class Forgets(fairrec_gym.Agent):
    def policy(self):
        sums = np.zeros(800)
        return acting_on(lambda: sums)


@pytest.fixture(scope="module")
def without_memory():
    return evaluate(Forgets(visible(STREAMS)), STREAMS).summary


@pytest.mark.parametrize("place", ["slots", "lazy", "large", "tensor", "visible"])
def test_what_an_agent_learns_in_one_episode_reaches_neither_another_nor_the_agent(place, without_memory):
    agent = Bandit(visible(STREAMS), place=place)
    assert evaluate(agent, STREAMS).summary == without_memory
    assert evaluate(agent.policy(), STREAMS).summary == without_memory
    assert not agent.table().any()


MEMORY = {}


def remembering_function(observation, context):
    return acting_on(lambda: MEMORY.setdefault("sums", np.zeros(800)))(observation, context)


def test_nor_does_what_a_function_learns(without_memory):
    assert evaluate(remembering_function, STREAMS, action="item", **SHORT).summary == without_memory
    assert not MEMORY


def test_nor_what_is_learned_in_validation():
    assert not train(mistakes.Online, STREAMS, **SHORT).agent.counts.any()
    assert not train(mistakes.LearnsInValidation, STREAMS, **SHORT).agent.counts.any()


def test_nor_what_a_policy_learns_that_is_refused_for_its_draws():
    agent = mistakes.OnlineWithoutState(visible(STREAMS))
    with pytest.raises(InputError, match=REFUSED):
        evaluate(agent, STREAMS)
    assert not agent.counts.any()


class Attributes(dict):
    def __getattr__(self, name):
        return self[name]


class OwnDict(dict):
    def __init__(self, **entries):
        super().__init__(entries)
        self.__dict__ = self


class Delegates:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)


class Holds(fairrec_gym.Agent):
    """Learns from every answer, into the table that `find` finds in `box`."""

    def __init__(self, visible, box, find):
        super().__init__(visible)
        self.box, self.find = box, find

    def policy(self):
        return acting_on(lambda: self.find(self.box))


class Forwards(Holds):
    def __getattr__(self, name):
        return getattr(vars(self)["visible"], name)


class SavesLittle(Holds):
    def __getstate__(self):
        return vars(self) | {"box": None}


def typed_dict(sums):
    box = numba.typed.Dict()
    box[0] = sums
    return box


@pytest.mark.parametrize(
    ("cls", "pack", "find"),
    [
        (Holds, lambda sums: Attributes(sums=sums), lambda box: box.sums),
        (Holds, lambda sums: OwnDict(sums=sums), lambda box: box.sums if vars(box) is box else None),
        (Holds, lambda sums: Delegates(Table(sums)), lambda box: box.sums),
        (Holds, lambda sums: [sums, *np.zeros((5000, 1))], lambda box: box[0]),
        (Forwards, Table, lambda box: box.sums),
        (SavesLittle, Table, lambda box: box.sums),
        pytest.param(
            Holds, lambda sums: numba.typed.List([sums]), lambda box: box[0], marks=pytest.mark.slow
        ),
        pytest.param(Holds, typed_dict, lambda box: box[0], marks=pytest.mark.slow),
    ],
    ids=["attributes", "own dict", "wrapper", "long list", "getattr", "getstate", "numba list", "numba dict"],
)
def test_nor_does_it_matter_what_holds_the_table(cls, pack, find, without_memory):
    sums = np.zeros(800)
    assert evaluate(cls(visible(STREAMS), pack(sums), find), STREAMS).summary == without_memory
    assert not sums.any()


def test_an_agent_with_a_finalizer_is_copied_and_no_copy_closes_its_log(tmp_path, without_memory):
    class Tidy(Holds):
        def __del__(self):
            self.log.close()

    agent = Tidy(visible(STREAMS), np.zeros(800), lambda box: box)
    with (tmp_path / "log").open("w") as agent.log:
        assert evaluate(agent, STREAMS).summary == without_memory
        assert type(Copies(agent).make()) is Tidy
        gc.collect()
        assert not agent.log.closed and not agent.box.any()


class Tastes(fairrec_gym.Agent):
    """Has an array for each user, and learns only within that user's visit."""

    def __init__(self, visible, users):
        super().__init__(visible)
        self.tastes = {user: np.zeros(len(visible.targets)) for user in range(users)}

    def policy(self):
        def act(_, context):
            users = context.users[context.step > 0]
            for user, item, relevance in zip(users, *mistakes.last_answers(context), strict=True):
                self.tastes[user][context.groups[item]] += relevance
            return context.best(np.array([self.tastes[user] for user in context.users])[:, context.groups])

        return act


@pytest.mark.slow
def test_an_array_for_each_user_is_scored_alike_however_many_there_are():
    few, many = (Tastes(visible(STREAMS), users) for users in (4096, 4097))
    assert evaluate(many, STREAMS).summary == evaluate(few, STREAMS).summary
    assert not np.any(list(many.tastes.values()))


class Unset:
    pass


UNSET = Unset()


@pytest.mark.parametrize("mark", [object(), UNSET, remembering_function, "by taste", math.nan, ("a", 0.5)])
def test_a_copy_still_knows_a_sentinel(mark):
    class Marked(fairrec_gym.Agent):
        def policy(self):
            return lambda _, context: context.best(np.arange(800) * (1 if self.mode is mark else -1))

    agent = Marked(visible(STREAMS))
    agent.mode = mark
    assert evaluate(agent, STREAMS).steps["item"].isin(agent.visible.item_ids[400:]).all()


def test_a_copy_keeps_its_views_and_shares_a_large_array_only_if_asked():
    small, large = np.zeros((3, 2)), np.zeros(10**5)
    first = Copies((small, small[1:, 1], large)).make()
    first[1][0] = 7
    assert (first[0][1, 1], small.sum()) == (7, 0) and first[2] is not large
    assert Copies(large, shares_large=True).make() is large


@pytest.mark.parametrize("place", ["class", "closure"])
def test_learning_where_no_copy_reaches_is_refused(place):
    sums = np.zeros(800)

    class Outside(fairrec_gym.Agent):
        shared = np.zeros(800)

        def policy(self):
            return acting_on(lambda: {"class": self.shared, "closure": sums}[place])

    with pytest.raises(InputError, match=f"Outside {REFUSED}"):
        evaluate(Outside(visible(STREAMS)), STREAMS)


def test_learning_in_what_cannot_be_copied_is_refused_before_any_test_user():
    class Handle(Table):
        def __reduce__(self):
            raise TypeError

    agent = Holds(visible(STREAMS), Handle(np.zeros(800)), lambda box: box.sums)
    with pytest.raises(InputError, match=r"same validation users.*cannot be copied \(Handle\)"):
        evaluate(agent, STREAMS)


def test_an_agent_whose_copy_cannot_be_rebuilt_is_not_played():
    class Broken(Table):
        def __setstate__(self, state):
            raise OSError("no such model")

    agent = Holds(visible(STREAMS), Broken(np.zeros(800)), lambda box: box.sums)
    with pytest.raises(InputError, match=r"pickle cannot copy.*no such model"):
        evaluate(agent, STREAMS)
    assert not agent.box.sums.any()


class RemembersLikes(fairrec_gym.Agent):
    """It has learned all that it can after one play, so a replay changes nothing."""

    liked = np.zeros(800)

    def policy(self):
        def act(_, context):
            items, relevance = mistakes.last_answers(context)
            if not self.liked.any():
                self.liked[items[relevance > 0]] = 1
            return context.best(self.liked + np.sin(context.users[:, None] * np.arange(800)) / 3)

        return act


class ReadsItsLog(fairrec_gym.Agent):
    answers = []  # noqa: RUF012

    def policy(self):
        def act(_, context):
            self.answers.append(np.bincount(*mistakes.last_answers(context), 800))
            return context.best(sum(self.answers[-99:]) + np.random.default_rng().random(800))

        return act


class CountsById(fairrec_gym.Agent):
    hits = dict.fromkeys(map(str, range(800)), 0)

    def policy(self):
        def act(_, context):
            for item, relevance in zip(*mistakes.last_answers(context), strict=True):
                self.hits[str(item)] += int(2 * relevance)
            return context.best(np.array(list(self.hits.values())))

        return act


SUMS = np.zeros(800)


class CallsOnAGlobal(fairrec_gym.Agent):
    def __call__(self, observation, context):
        return acting_on(lambda: SUMS)(observation, context)

    def policy(self):
        return lambda observation, context: self(observation, context)


@pytest.mark.parametrize("cls", [RemembersLikes, ReadsItsLog, CountsById, CallsOnAGlobal])
def test_however_it_is_kept(cls):
    with pytest.raises(InputError, match=f"{cls.__name__} {REFUSED}"):
        evaluate(cls(visible(STREAMS)), STREAMS)


def test_a_function_that_cannot_be_copied_is_scored_only_if_it_repeats():
    def play_with(numbers):
        def act(_, context):
            return context.best(np.sin(next(numbers) * np.arange(800)))

        return evaluate(act, STREAMS, action="item", **SHORT)

    assert play_with(1 for _ in itertools.count()).summary["disallowed"] == 0
    with pytest.raises(InputError, match=r"cannot be copied \(generator\)"):
        play_with(number for number in itertools.count())


GENERATORS = {"numpy": np.random.RandomState(0), "python": random.Random(0), "torch": torch.Generator()}
GLOBAL_LOG = []


class Busy(mistakes.Stored):
    """It draws, counts, logs and caches, and learns nothing while it is scored."""

    all_calls = 0
    all_scores = {}  # noqa: RUF012
    class_log = []  # noqa: RUF012

    def __init__(self, visible, seed=0, draws="ties"):
        super().__init__(visible, seed)
        self.draws, self.rng, self.calls = draws, np.random.default_rng(seed), []
        self.net, self.on_meta = torch.nn.Dropout(), torch.nn.Linear(2, 2, device="meta")
        self.wrapped = Delegates(self.net) if draws == "wrapped" else None

    def learn(self, training):
        self.add([0], 1.0)
        self.calls.append(0)

    def state(self):
        return {name: array.copy() for name, array in super().state().items()}

    def policy(self):
        self.net.eval()

        def act(_, context):
            self.calls.append(len(context.users))
            Busy.all_calls += 1
            self.class_log.append(context.ratings.copy())
            GLOBAL_LOG.append(context.users[0])
            rows = [
                self.all_scores.setdefault(user, self.scores(np.array([user]))[0])
                for user in context.users.tolist()
            ]
            return context.best(self.noise(np.array(rows).round(1)))

        return act

    def noise(self, scores):
        if self.draws == "beta":
            return torch.distributions.Beta(torch.tensor(scores).exp(), 1.0).sample().numpy()
        if self.draws == "unseeded":
            return scores + np.random.default_rng().random(scores.shape)
        if self.draws == "global":
            seed = torch.randint(99, (1,), generator=GENERATORS["torch"]) + GENERATORS["python"].randrange(99)
            return scores + GENERATORS["numpy"].rand(800) + np.random.default_rng(int(seed)).random(800)
        if self.draws == "counted":
            return scores + np.random.default_rng(len(self.calls)).random(scores.shape)
        for row in scores:
            row[self.rng.choice(np.flatnonzero(row == row.max()))] += 1
        return scores


@pytest.mark.parametrize("draws", ["ties", "beta", "counted", "wrapped"])
def test_an_honest_agent_is_not_refused(draws):
    run = train(Busy, STREAMS, options={"draws": draws}, horizon=2)
    assert run.evaluate().summary["disallowed"] == 0


@pytest.mark.parametrize("draws", ["unseeded", "global"])
def test_draws_that_no_seed_repeats_are_refused(draws):
    with pytest.raises(InputError, match=REFUSED):
        train(Busy, STREAMS, options={"draws": draws}, horizon=2)


def test_a_change_in_one_test_episode_is_enough():
    plays, last = itertools.count(), visible().splits["test"][-1]

    class Rare(fairrec_gym.Agent):
        def policy(self):
            sign = -1 if next(plays) else 1
            return lambda _, c: c.best(np.where(c.users == last, sign, 1)[:, None] * np.arange(800))

    with pytest.raises(InputError, match=REFUSED):
        evaluate(Rare(visible()), SYNTHETIC)


class Seeded(fairrec_gym.Agent):
    """Shows a random item, by draws that would be the same in every episode that is played alone."""

    def __init__(self, visible, seed=0, where="policy"):
        super().__init__(visible, seed)
        self.where, self.rng = where, np.random.default_rng(seed)

    def policy(self):
        rng, once = np.random.default_rng(self.seed), self.rng.random(800)
        torch.manual_seed(self.seed)

        def act(_, context):
            # As with a Beta sampler, the draws that a row gets depend on who else is in the batch.
            skipped = len(set(context.users))
            draw = {
                "policy": lambda: rng.random((skipped, 800))[-1],
                "step": lambda: np.random.default_rng(self.seed).random((skipped, 800))[-1],
                "one for all rows": lambda: rng.random(800),
                "one for all steps": lambda: once,
                "torch": lambda: torch.rand(800).numpy(),
            }
            return context.best(draw[self.where]())

        return act


@pytest.mark.parametrize("where", ["policy", "step", "one for all rows", "one for all steps", "torch"])
def test_each_episode_has_draws_of_its_own_which_the_seed_repeats(where):
    def first_items(seed):
        steps = evaluate(Seeded(visible(STREAMS, horizon=1), seed, where), STREAMS).steps
        return list(steps.groupby("episode")["item"].first())

    assert len(set(first_items(0))) >= 13  # of 15 episodes
    assert first_items(0) == first_items(0) != first_items(1)


def test_independent_rows_are_played_in_batches_by_the_agents_own_draws():
    agent = Noisy(visible(STREAMS))
    scenario = Scenario.of(STREAMS, users="test", action="item", **SHORT)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    scored = play_agent(scenario, agent)
    assert np.array_equal(scored.steps["item"], play(scenario, agent.policy).steps["item"])
    assert np.array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_a_deterministic_policy_costs_a_sample_more_and_on_test_users_a_batch_too():
    sizes = []

    class Counted(Quota):
        def scores(self, users):
            sizes.append(len(users))
            return super().scores(users)

    validation, test = (
        len(evaluate(Counted(visible()), SYNTHETIC, users=users).users) for users in ("validation", "test")
    )
    assert sizes == [validation, 32, test, test, 32]


@pytest.mark.filterwarnings("ignore:This world has only")
@pytest.mark.parametrize("keyword", ["sample_density", "sample_skew"])
def test_a_function_may_not_use_an_agent_that_saw_another_sample(keyword, full_matrix):
    own = visible("FairRec-Jester-v0")
    policy = Quota(visible("FairRec-Jester-v0", **{keyword: 0.7})).policy()
    with pytest.raises(InputError, match=f"an agent or a model of {keyword}=0.7"):
        evaluate(lambda o, c: own and policy(o, c), "FairRec-Jester-v0", action="item", **SHORT)


def test_nor_one_that_it_reaches_through_a_class():
    class Models:
        policy = Quota(visible(world_seed=1)).policy()

    with pytest.raises(InputError, match="an agent or a model of world_seed=1"):
        evaluate(lambda o, c: Models.policy(o, c), SYNTHETIC, action="item", **SHORT)


def test_nor_one_that_saw_more_of_the_log():
    policy = Quota(visible(CUSTOM, ratings=small_log())).policy()
    with pytest.raises(InputError, match="an agent or a model of other ratings"):
        evaluate(lambda o, c: policy(o, c), CUSTOM, ratings=small_log()[9:], action="item", **SHORT)


@pytest.mark.slow
def test_a_function_that_pools_its_batch_without_keeping_anything_is_played_alone():
    counts = visible().ratings.item_counts

    def act(_, context):
        return context.best(
            counts if len(set(context.users)) == 1 else counts * np.sin(context.users.sum() * counts)
        )

    alone = evaluate(lambda _, context: context.best(counts), SYNTHETIC, action="item", **SHORT)
    assert evaluate(act, SYNTHETIC, action="item", **SHORT).summary == alone.summary


class Noisy(fairrec_gym.Agent):
    def __init__(self, visible, seed=0, source="own"):
        super().__init__(visible, seed)
        self.source, self.rng = source, np.random.default_rng(seed)

    def policy(self):
        draw = {
            "own": self.rng.random,
            "seeded anew": np.random.default_rng(self.seed).random,
            "numpy": np.random.random,
            "python": np.random.default_rng(random.getrandbits(32)).random,
            "torch": lambda shape: torch.rand(shape).numpy(),
        }[self.source]
        return lambda _, context: context.best(draw(context.allowed.shape))


@pytest.mark.parametrize("source", ["own", "seeded anew", "numpy", "python", "torch"])
@pytest.mark.slow
def test_a_random_policy_is_scored_as_random(source, tmp_path):
    result = train(Noisy, SYNTHETIC, options={"source": source}, out=tmp_path, **SHORT).evaluate().summary
    # 1,200 uniform draws from 800 items
    assert result["coverage"] == pytest.approx(0.76, abs=0.07) and result["disallowed"] == 0


def test_a_function_may_keep_state_for_each_row_of_a_whole_batch():
    agent, memory = Quota(visible()), []

    def act(_, context):
        if not memory:
            memory.append(np.zeros(len(context.users)))
        memory[0][:] = np.where(context.new_episode, 0, memory[0] + 1)
        return context.best(agent.scores(context.users) * (1 + memory[0][:, None]))

    assert evaluate(act, SYNTHETIC, action="item", **SHORT).summary["precision"] > 0.7


def test_random_shows_a_user_the_same_items_alone_as_in_a_batch():
    run = train("random", SYNTHETIC, **SHORT)
    steps = run.evaluate().steps
    user = steps["user"].iloc[-1]
    assert list(run.recommend(user).steps["item"]) == list(steps.query("user == @user")["item"])
