"""The models fitted to a log: encoders, whose vectors agents see, and simulators, which they do not.

They are named here and imported on use, so that a cached world loads no library that only a fit needs.
"""

# Each is `fit(ratings, seed) -> (user_vectors, item_vectors)`.
ENCODERS = {
    "pmf": "fairrec_gym.models.encoders:fit_pmf",
    "bpr": "fairrec_gym.models.encoders:fit_bpr",
    "ile": "fairrec_gym.models.encoders:fit_ile",
    "als": "fairrec_gym.models.encoders:fit_als",
}

SIMULATORS = {
    "bpmf": "fairrec_gym.models.bpmf:PosteriorSample",
    "bpmf-mean": "fairrec_gym.models.bpmf:PosteriorMean",
    "bpmf-mnar": "fairrec_gym.models.bpmf:SelectionModel",
    "implicit": "fairrec_gym.models.purchases:ImplicitFeedback",
    "real": "fairrec_gym.models.simulator:RealAnswers",
}
