import numpy as np
import pytest

import fairrec_gym
from fairrec_gym.baselines.stock import MaskedPolicy, StockMaskablePPO
from tests.logs import SYNTHETIC


@pytest.mark.parametrize(("ent_coef", "is_ours"), [(0.0, True), (0.1, False)])
def test_maskable_ppo_learns_the_weights_of_sb3_contribs_own_policy(ent_coef, is_ours):
    def trained(**options):
        form = StockMaskablePPO.env_settings
        options |= {"ent_coef": ent_coef, "n_steps": 4, "batch_size": 256}
        agent = StockMaskablePPO(fairrec_gym.visible(SYNTHETIC, **form), **options)
        return agent.build(fairrec_gym.make_sb3_vec(SYNTHETIC, 64, **form), 512).learn(512).policy

    ours, theirs = trained(), trained(policy="MlpPolicy")
    assert isinstance(ours, MaskedPolicy) == is_ours
    np.testing.assert_array_equal(ours.parameters_to_vector(), theirs.parameters_to_vector())
