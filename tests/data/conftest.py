import pandas as pd
import pytest

from fairrec_gym.envs.config import Settings
from fairrec_gym.world.summary import describe_log
from tests.logs import CUSTOM, small_log


@pytest.fixture
def write(tmp_path):
    """`write(text)` saves it byte for byte and gives the path."""

    def save(text, name="log.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
        return path

    return save


@pytest.fixture
def inspect(write):
    """Saves each frame among the keywords as CSV."""

    def describe(**keywords):
        for name, value in ({"ratings": small_log().astype({"rating": int})} | keywords).items():
            is_frame = isinstance(value, pd.DataFrame)
            keywords[name] = write(value.to_csv(index=False), f"{name}.csv") if is_frame else value
        return describe_log(Settings.of(CUSTOM, **keywords).world, 1)

    return describe


@pytest.fixture(scope="session")
def triples():
    """`triples(ratings)` gives {(user id, item id): rating}."""

    def unpack(ratings):
        users, items = ratings.users.ids[ratings.user_rows], ratings.items.ids[ratings.item_rows]
        return dict(
            zip(zip(users.tolist(), items.tolist(), strict=True), ratings.values.tolist(), strict=True)
        )

    return unpack
