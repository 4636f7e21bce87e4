"""The Lagrangian relaxation of "the most relevance, at a mean cost of at most `bound`", for SB3."""

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from fairrec_gym.engine.rewards import deficit
from fairrec_gym.world.visible import Visible

_LARGEST_MULTIPLIER = 20.0


class CostPenalty(VecEnvWrapper):
    """Pays `(reward - multiplier * cost) / (1 + multiplier)`, and moves the multiplier by dual ascent.

    `info["cost"]` falls late in an episode, once a group has had its due. The same total is charged here
    as it builds up, against the groups' dues so far, so that a short horizon of credit is enough.
    """

    def __init__(self, envs: VecEnv, visible: Visible, bound: float, rate: float) -> None:
        super().__init__(envs)
        self.bound, self.multiplier = bound, 0.5
        self._targets, self._shares, self._rate = visible.targets, visible.position_shares, rate
        self._ledger = np.zeros((envs.num_envs, len(visible.targets)))
        self._steps, self._charged, self._owed = np.zeros((3, envs.num_envs))

    def reset(self) -> VecEnvObs:
        self._clear(np.ones(self.num_envs, bool))
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        groups = np.array([info["group"] for info in infos]).reshape(len(infos), -1)
        rows, places = np.nonzero(groups >= 0)
        np.add.at(self._ledger, (rows, groups[rows, places]), self._shares[places])
        self._steps += 1
        self._owed += [info["cost"] for info in infos]
        shortfall = np.maximum(deficit.py_func(self._targets, self._steps[:, None], self._ledger), 0).sum(1)
        costs = np.where(dones, self._owed, shortfall) - self._charged
        self._charged += costs
        self._clear(dones)
        penalised = (rewards - self.multiplier * costs) / (1 + self.multiplier)
        if len(self._shares) > 1:
            for info in infos:
                info["rewards"] = info["rewards"] / (1 + self.multiplier)
        self.multiplier += self._rate * (costs - self.bound).sum()
        self.multiplier = min(max(self.multiplier, 0.0), _LARGEST_MULTIPLIER)
        return observations, penalised.astype(np.float32), dones, infos

    def _clear(self, rows: np.ndarray) -> None:
        for table in (self._ledger, self._steps, self._charged, self._owed):
            table[rows] = 0
