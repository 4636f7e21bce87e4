"""Models that turn visible ratings into the user and item vectors that agents see."""

# Each is `fit(ratings, seed) -> (user_vectors, item_vectors)`.
ENCODERS = {
    "pmf": "fairrec_gym.encoders.pmf:fit",
    "bpr": "fairrec_gym.encoders.bpr:fit",
    "ile": "fairrec_gym.encoders.ile:fit",
    "als": "fairrec_gym.encoders.als:fit",
}
