"""Models that turn visible ratings into the user and item vectors that agents see."""

# Each is `fit(ratings, seed) -> (user_vectors, item_vectors)`.
ENCODERS = {
    "pmf": "fairrec_gym.encoders.pmf:fit_pmf",
    "bpr": "fairrec_gym.encoders.pmf:fit_bpr",
    "ile": "fairrec_gym.encoders.pmf:fit_ile",
    "als": "fairrec_gym.encoders.pmf:fit_als",
}
