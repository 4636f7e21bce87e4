"""`top-candidate`: a logging policy that needs no training."""

from typing import ClassVar

from fairrec_gym.evaluation.rollout import Policy
from fairrec_gym.harness.agent import Agent


class TopCandidate(Agent):
    """Shows the candidate with the highest predicted relevance, as a system that ignores fairness would."""

    env_settings: ClassVar[dict[str, object]] = {"action": "candidate"}

    def policy(self) -> Policy:
        return lambda observation, context: context.best_slots(observation["candidate_relevance"])
