"""The batched environment as a Stable-Baselines3 `VecEnv`."""

import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from fairrec_gym.engine.actions import ACTION_FORMS
from fairrec_gym.engine.batch import Batch
from fairrec_gym.engine.observations import Observation, ObservationLayout
from fairrec_gym.envs.base import AT_THE_END, ManyEpisodes, chosen_user, row_infos
from fairrec_gym.envs.observations import note_if_learning, observation_space
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.world.visible import Visible


class PlainVecEnv(VecEnv):
    """One object that stands for all its rows."""

    render_mode = None

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        setattr(self, attr_name, value)

    def env_method(
        self, method_name: str, *args: object, indices: VecEnvIndices = None, **kwargs: object
    ) -> list:
        raise AttributeError(method_name)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        """Nothing is held open."""


class FairRecVecEnv(ManyEpisodes, PlainVecEnv):
    """A finished episode's info also holds `episode`, as under SB3's `Monitor`."""

    def __init__(self, scenario: Scenario, num_envs: int) -> None:
        self.batch, self.origin = Batch(scenario.world, num_envs), scenario.origin
        space = observation_space(self.batch.layout, self.origin)
        VecEnv.__init__(self, num_envs, space, self.batch.action_space)
        self._returns = np.zeros(num_envs)  # of the episodes so far

    def reset(self) -> Observation:
        note_if_learning(self.origin)
        self.batch.seed(self._seeds)
        self.batch.reset([chosen_user(options) for options in self._options])
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = [{"user": user} for user in self.batch.user_ids().tolist()]
        return self.batch.observe()

    def step_wait(self) -> VecEnvStepReturn:
        steps = self.batch.step(self._actions)
        slates = self.batch.totals(steps)
        self._returns[self.batch.state.cursors["elapsed"] == 1] = 0
        self._returns += slates["reward"]
        done = slates["done"].copy()
        infos = row_infos(self._info_columns(steps, slates, any_last=False))
        if done.any():
            self._finish(np.flatnonzero(done), slates, infos)
        return self.batch.observe(), slates["reward"].astype(np.float32), done, infos

    def env_method(
        self, method_name: str, *args: object, indices: VecEnvIndices = None, **kwargs: object
    ) -> list:
        """For `reset`, and for methods that give one result for each row, as `action_masks` does."""
        return self._call_rows(method_name, list(self._get_indices(indices)), *args, **kwargs)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """Without a `Monitor`, `evaluate_policy` would add up rewards that wrappers have changed."""
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def _finish(self, ended: np.ndarray, slates: np.ndarray, infos: list[dict]) -> None:
        last = self.batch.observe_flat()[ended]
        lengths = self.batch.state.cursors["elapsed"][ended]
        totals = zip(self._returns[ended].tolist(), lengths.tolist(), strict=True)
        finals = {name: slates[name].tolist() for name in AT_THE_END}
        for row, observation, (reward, length) in zip(ended.tolist(), last, totals, strict=True):
            for name, values in finals.items():
                infos[row][name] = values[row]
            infos[row]["terminal_observation"] = self.batch.layout.present(observation)
            infos[row]["episode"] = {"r": reward, "l": length}
        self.batch.restart()
        for row, user in zip(ended.tolist(), self.batch.user_ids()[ended].tolist(), strict=True):
            self.reset_infos[row] = {"user": user}


class SpacesOnly(FairRecVecEnv):
    """Enough of an environment to build a model that will only load weights and act. It cannot be played."""

    def __init__(self, visible: Visible, num_envs: int) -> None:
        self.visible = visible
        space = observation_space(ObservationLayout(visible), visible.origin)
        VecEnv.__init__(self, num_envs, space, ACTION_FORMS[visible.play.action].space(visible))


def make_sb3_vec(env_id: str, num_envs: int, **keywords: object) -> FairRecVecEnv:
    """`gym.make_vec` for Stable-Baselines3: `num_envs` episodes side by side, with `gym.make`'s keywords."""
    return FairRecVecEnv(Scenario.of(env_id, **keywords), num_envs)
