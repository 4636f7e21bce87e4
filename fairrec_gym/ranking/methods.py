"""The ranking methods by name, and their fits to one split. Nothing here is given test data.

A new method is a function and a row in `METHODS`.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.errors import InputError, check_choice, check_number, check_whole
from fairrec_gym.ranking import baselines, objectives
from fairrec_gym.ranking.lists import Embeddings, top_items
from fairrec_gym.ranking.settings import Hyperparameters
from fairrec_gym.ranking.trainer import Trainer
from fairrec_gym.ranking.validation import Score

UNCERTAINTY_SEEDS = 5
MOST_CANDIDATES = 100_000


@dataclass(frozen=True)
class Fitted:
    embeddings: Embeddings
    epochs: int
    seconds: float  # of CPU time, to fit it and all that it builds on
    group_losses: dict[str, list[float]] = field(default_factory=dict)  # for each epoch up to `epochs`
    make_lists: Callable[[Embeddings, Ratings, int], np.ndarray] = top_items

    def lists(self, seen: Ratings, length: int) -> np.ndarray:
        """(users, length) item rows, best first, without each user's items in `seen`."""
        return self.make_lists(self.embeddings, seen, length)


@dataclass(eq=False)
class Fits:
    """Plain BPR and its uncertainty are fitted once, since several methods and lambdas build on them."""

    train: Ratings
    score: Score  # on validation data
    hyperparameters: Hyperparameters
    seed: int
    bands: np.ndarray  # (items,) head, mid or tail
    groups: np.ndarray  # (items,) those that ILE equalises
    group_names: Sequence[str]

    def trained(self, objective: objectives.Objective) -> Fitted:
        start = time.process_time()
        trainer = Trainer(self.train, objective, self.hyperparameters, self.seed, self.groups)
        embeddings, epochs = trainer.fit(self.score)
        curves = np.transpose(trainer.group_losses[:epochs]).tolist()
        # A small log may have no tail, and then has fewer columns than names.
        losses = dict(zip(self.group_names, curves, strict=False))
        return Fitted(embeddings, epochs, time.process_time() - start, losses)

    @cached_property
    def bpr(self) -> Fitted:
        return self.trained(objectives.mean_loss)

    @cached_property
    def uncertainty(self) -> tuple[np.ndarray, float]:
        """(items,) over `bpr` and four other seeds, and the CPU seconds that those four took.

        All train for the same epochs: where each stopped by itself, the spread would measure that.
        """
        epochs = self.bpr.epochs
        start = time.process_time()
        seeds = np.random.SeedSequence(self.seed).generate_state(UNCERTAINTY_SEEDS - 1).tolist()
        trainers = (Trainer(self.train, objectives.mean_loss, self.hyperparameters, seed) for seed in seeds)
        others = [trainer.advance(epochs) for trainer in trainers]
        return baselines.score_uncertainty([self.bpr.embeddings, *others]), time.process_time() - start


@dataclass(frozen=True)
class Variant:
    """A method with its settings. One that the method lacks is 0."""

    method: str
    strength: float = 0.0  # the paper's lambda
    candidates: int = 0  # the paper's N

    @classmethod
    def of(cls, method: str, strength: float | None = None, candidates: int | None = None) -> "Variant":
        """Checked, and with the method's default in place of each None."""
        check_choice("method", method, METHODS)
        row = METHODS[method]
        if strength is not None:
            if not row.strength:
                raise InputError(f"{method} has no lambda. Leave it out.")
            check_number("lambda", strength, 0, row.highest_strength)
        if candidates is not None:
            if not row.candidates:
                raise InputError(f"{method} does not re-rank candidates. Leave them out, or use cp.")
            check_whole("candidates", candidates, 1, MOST_CANDIDATES)
        strength = row.strength if strength is None else strength
        return cls(method, float(strength), int(candidates or row.candidates))

    @property
    def label(self) -> str:
        strength = f", λ={self.strength:g}" if METHODS[self.method].strength else ""
        return self.method + strength + (f", N={self.candidates}" if self.candidates else "")


def _ile(distance: str, fits: Fits, variant: Variant) -> Fitted:
    return fits.trained(objectives.equalized_loss(fits.groups, distance, variant.strength))


def _ips(fits: Fits, variant: Variant) -> Fitted:
    return fits.trained(objectives.propensity_weighted_loss(fits.train.item_counts, variant.strength))


def _cp(fits: Fits, variant: Variant) -> Fitted:
    rerank = partial(baselines.calibrated_lists, fits.train, fits.bands, variant.strength, variant.candidates)
    return replace(fits.bpr, make_lists=rerank)


def _pufr(fits: Fits, variant: Variant) -> Fitted:
    uncertainty, seconds = fits.uncertainty
    bonus = baselines.uncertainty_bonus(uncertainty, fits.bands, variant.strength)
    return replace(fits.bpr, make_lists=partial(top_items, bonus=bonus), seconds=fits.bpr.seconds + seconds)


def _als(fits: Fits, variant: Variant) -> Fitted:
    start = time.process_time()
    sweeps = fits.hyperparameters.epochs or baselines.ALS_SWEEPS
    factors = fits.hyperparameters.factors
    embeddings = baselines.implicit_als(fits.train, fits.train, factors, sweeps, fits.seed, fits.score)
    return Fitted(embeddings, sweeps, time.process_time() - start)


def _implicit_bpr(fits: Fits, variant: Variant) -> Fitted:
    start = time.process_time()
    best = baselines.implicit_bpr(fits.train, fits.hyperparameters, variant.strength, fits.seed, fits.score)
    return Fitted(*best, time.process_time() - start)


@dataclass(frozen=True)
class Method:
    fit: Callable[[Fits, Variant], Fitted]
    strength: float = 0.0  # the default; 0 where the method has no lambda
    highest_strength: float = 1000.0
    candidates: int = 0  # likewise
    uses_adam: bool = True
    takes_groups: bool = False


METHODS = {
    "bpr": Method(lambda fits, variant: fits.bpr),
    **{
        f"ile-{distance}": Method(partial(_ile, distance), strength, takes_groups=True)
        for distance, strength in objectives.PAPER_STRENGTHS.items()
    },
    # The paper gives no propensities. The full inverse count costs over 40% of BPR's nDCG on ML-1M.
    "ips": Method(_ips, 0.5, highest_strength=2),
    "cp": Method(_cp, 0.98, highest_strength=1, candidates=100),
    "pufr": Method(_pufr, 4.0),
    "als": Method(_als, uses_adam=False),
    "implicit-bpr": Method(_implicit_bpr, 1.0, uses_adam=False),
}
