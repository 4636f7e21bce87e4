import pytest


@pytest.fixture
def write(tmp_path):
    """`write(text)` saves it byte for byte and gives the path."""

    def save(text, name="log.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
        return path

    return save


@pytest.fixture(scope="session")
def triples():
    """`triples(ratings)` gives {(user id, item id): rating}."""

    def unpack(ratings):
        users, items = ratings.users.ids[ratings.user_rows], ratings.items.ids[ratings.item_rows]
        return dict(
            zip(zip(users.tolist(), items.tolist(), strict=True), ratings.values.tolist(), strict=True)
        )

    return unpack
