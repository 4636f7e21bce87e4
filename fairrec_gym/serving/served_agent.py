"""The agent behind a recommender: what it learns of users and new items, and its policy for each visit."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property

import numpy as np

from fairrec_gym import Agent, Predictor, Visible
from fairrec_gym.data.ratings import MISSES_PER_POSITIVE
from fairrec_gym.engine.observations import Policy
from fairrec_gym.harness.independence import branch, global_draws_undone, held_generators
from fairrec_gym.records import user_code
from fairrec_gym.serving.bundle import Bundle
from fairrec_gym.serving.fold_in import Profile, with_user
from fairrec_gym.serving.ledger import SHOWN, Exposure


def predictor_of(agent: Agent) -> Predictor | None:
    predictor = getattr(agent, "predictor", None)
    return predictor if isinstance(predictor, Predictor) else None


def is_rule(agent: Agent) -> bool:
    """Whether it chooses among all items by a predictor's scores."""
    has_network = hasattr(agent, "algorithm")
    return predictor_of(agent) is not None and agent.visible.play.action == "item" and not has_network


class ServedAgent:
    """It lasts as long as its recommender."""

    def __init__(self, bundle: Bundle, exposure: Exposure, device: str) -> None:
        self._bundle, self._exposure, self._device = bundle, exposure, device
        self.agent = bundle.load_agent(bundle.visible, device)
        self._predictor = predictor_of(self.agent)
        self._is_ours = user_code.is_ours(type(self.agent).__module__)
        # Whether a new user is only one more row to it. Another agent may have made tables of its users, so
        # it is built again for each new one.
        self.takes_rows = self._is_ours or self._predictor is not None
        # Whether it can serve items that the log lacks.
        self.takes_items = is_rule(self.agent) or bundle.visible.task.new_item_server is not None
        self.idle_policy: Policy | None = None  # that of the last visit to end

    def adopt(self, visible: Visible) -> None:
        """`visible` has today's items and targets, and rows for new users."""
        self.idle_policy = None
        self._items = visible.ratings.items
        if self.takes_rows:
            self.agent.visible = visible
        if self._predictor:
            self._predictor.add_items(len(self._items))

    def learn(self, ratings: dict[str, float], weight: int = 1) -> None:
        """New items learn from their ratings. A `weight` of -1 takes them back."""
        for item, rating in ratings.items():
            if self._predictor and item in self._items:
                self._predictor.add_answer(self._items.row(item), rating, weight)

    def set_user(self, row: int, profile: Profile) -> None:
        if not self._predictor:
            return
        visible = self._bundle.visible
        items, ratings, vector, _ = profile
        if visible.settings.get("feedback") == "implicit":  # It was fitted with misses drawn for every user.
            misses = MISSES_PER_POSITIVE * int(ratings.sum())
            drawn = np.random.default_rng(0).choice(len(visible.groups), misses)
            items = np.append(items, np.setdiff1d(drawn, items))
            ratings = np.pad(ratings, (0, len(items) - len(ratings)))
        self._predictor.set_user(row, items, ratings, vector)

    def policy(self) -> Policy:
        """Within an episode it is the idle one, which may carry state on."""
        idle = self.idle_policy if self._exposure.next_episode(None).steps else None
        self.idle_policy = None
        return idle or self._fresh_policy(self.agent, self._policies_hold_generators)

    def policy_built_for(self, visible: Visible, user: str, profile: Profile) -> Policy:
        agent = self._bundle.load_agent(with_user(visible, user, profile), self._device)
        policy = self._fresh_policy(agent, holds_generators=True)
        last_row = np.array([len(visible.user_ids)])
        return lambda observation, context: policy(observation, replace(context, users=last_row))

    def _fresh_policy(self, agent: Agent, holds_generators: bool) -> Policy:
        with nullcontext() if self._is_ours else global_draws_undone():
            policy = agent.policy()
        if holds_generators:  # Seeded alike, they would give every visit the same draws.
            branch(held_generators(policy), round(self._exposure.total[SHOWN].sum()))
        return policy

    @cached_property
    def _policies_hold_generators(self) -> bool:
        """Whether each has generators of its own. Finding them is too slow to try for every visit."""
        one, other = (held_generators(self._fresh_policy(self.agent, False)) for _ in range(2))
        return set(map(id, one)) != set(map(id, other))
