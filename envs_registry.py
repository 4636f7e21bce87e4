"""Every environment id, with its preset keywords. Importing `fairrec_gym` registers them."""

ENTRY_POINT = "fairrec_gym.envs.single:FairRecEnv"
VECTOR_ENTRY_POINT = "fairrec_gym.envs.vector:FairRecVectorEnv"

DATASETS = {
    "ML100K": "ml-100k",
    "ML1M": "ml-1m",
    "YahooR3": "yahoo-r3",
    "Coat": "coat",
    "Synthetic": "synthetic",
    "Custom": "custom",
}

TASKS: dict[str, dict[str, str]] = {
    "": {},
    "-Popularity": {"groups": "popularity"},
    "-Platform": {"task": "platform", "groups": "popularity"},
    "-Engagement": {"task": "engagement"},
}

PRESETS = {
    env_id: {"env_id": env_id, "dataset": dataset, **preset}
    for name, dataset in DATASETS.items()
    for suffix, preset in TASKS.items()
    for env_id in [f"FairRec-{name}{suffix}-v0"]
}
