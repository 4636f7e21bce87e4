"""Stable-Baselines3's PPO on the batched environment.

python examples/stock_sb3.py [ID] [STEPS]
"""

import sys

from stable_baselines3 import PPO

import fairrec_gym


def main(env_id: str = "FairRec-Synthetic-v0", steps: str = "100000") -> None:
    envs = fairrec_gym.make_sb3_vec(env_id, 64, observation="flat")
    # Only an action's direction matters, so PPO's usual noise of 1 would drown it.
    model = PPO(
        "MlpPolicy",
        envs,
        n_steps=30,
        batch_size=480,
        n_epochs=3,
        gamma=0.5,
        seed=0,
        device="cpu",
        policy_kwargs={"log_std_init": -2.5},
    )
    model.learn(int(steps))
    print(fairrec_gym.evaluate(model, env_id))


if __name__ == "__main__":
    main(*sys.argv[1:])
