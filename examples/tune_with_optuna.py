"""Tunes an agent's options on validation users, and only then plays the test users, once.

Needs the `examples` extra.

python examples/tune_with_optuna.py [ID] [STEPS] [TRIALS]
"""

import sys

import optuna

import fairrec_gym


def main(env_id: str = "FairRec-Synthetic-Popularity-v1", steps: str = "50000", trials: str = "20") -> None:
    def validation_return(trial: optuna.Trial) -> float:
        options = {
            "explore": trial.suggest_float("explore", 0.1, 3, log=True),
            "trust": trial.suggest_float("trust", 5, 200, log=True),
        }
        run = fairrec_gym.train("bandit", env_id, steps=int(steps), options=options)
        return run.evaluate("validation").summary["return"]

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(validation_return, int(trials))
    print(study.best_params)
    print(fairrec_gym.train("bandit", env_id, steps=int(steps), options=study.best_params).evaluate())


if __name__ == "__main__":
    main(*sys.argv[1:])
