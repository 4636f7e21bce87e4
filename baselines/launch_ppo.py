"""`candidate-ppo` and `ranker-ppo`, with settings for Launch's larger budget and rare hits."""

from typing import Any, ClassVar

import torch
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from stable_baselines3.common.utils import LinearSchedule
from torch import Tensor, nn

from fairrec_gym.agents.ppo.ranker_ppo import RankerPPO
from fairrec_gym.agents.ranker import RankerPolicy
from fairrec_gym.baselines.stock import CandidatePPO
from fairrec_gym.tasks.launch import SLOT_FEATURES

# Any discount above 0 adds more noise than foresight, since a step's effects come many visits later.
_SETTINGS = {"gamma": 0.0, "batch_size": 512}
_UNITS = 32
# These bring each of SLOT_FEATURES to between about -1.5 and 1.5.
_CENTRES = [[1.5], [0.5], [0.5], [0.5], [0.5]]
_SCALES = [[1.0], [1.5], [1.5], [3.0], [3.0]]


class LaunchRankerPolicy(RankerPolicy):
    """Adds a hidden layer that all slots share, since no weighted sum of counts tells when a due is spent."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        keywords.setdefault("features", SLOT_FEATURES)
        keywords.setdefault("gain", 1.0)
        super().__init__(*arguments, **keywords)

    def _build(self, lr_schedule: Schedule) -> None:
        self.of_slot = nn.Linear(len(SLOT_FEATURES), _UNITS, bias=False)
        # Gives the units' biases and output weights. The weights start at 0, for no preference.
        self.of_situation = nn.Linear(self._situation(self._lowest).shape[1], 2 * _UNITS)
        for parameter in self.of_situation.parameters():
            nn.init.zeros_(parameter[_UNITS:])
        super()._build(lr_schedule)

    def _logits(self, observation: PyTorchObs) -> tuple[Tensor, Tensor]:
        assert isinstance(observation, Tensor)
        logits, situation = super()._logits(observation)
        slots = observation[:, : len(SLOT_FEATURES) * self._count].unflatten(1, (-1, self._count))
        slots = (slots - slots.new_tensor(_CENTRES)) * slots.new_tensor(_SCALES)
        biases, weights = self.of_situation(situation).chunk(2, 1)
        units = torch.baddbmm(biases[:, :, None], self.of_slot.weight.expand(len(slots), -1, -1), slots)
        return logits + torch.bmm(weights[:, None], units.relu())[:, 0], situation


class LaunchCandidatePPO(CandidatePPO):
    defaults: ClassVar = CandidatePPO.defaults | _SETTINGS | {"learning_rate": LinearSchedule(0.002, 0, 1)}


class LaunchRankerPPO(RankerPPO):
    default_envs = 32
    env_settings: ClassVar = CandidatePPO.env_settings
    defaults: ClassVar = {
        **RankerPPO.defaults,
        **_SETTINGS,
        "policy": LaunchRankerPolicy,
        "ent_coef": 0.03,
        "final_ent_coef": 0.0,
        "learning_rate": LinearSchedule(0.003, 0, 1),
    }
