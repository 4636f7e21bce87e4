import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairrec_gym.data.ratings import FIVE_STARS, Ratings, Scale, Vocabulary
from fairrec_gym.errors import InputError

ROWS = [("b", "y", 2), ("a", "z", 5), ("b", "x", 4), ("a", "y", 1)]
logs = st.lists(st.tuples(st.integers(8, 12), st.sampled_from("wxyz"), st.integers(1, 5)), min_size=1)


def build(rows, scale=FIVE_STARS):
    return Ratings.from_columns(*zip(*rows, strict=True), scale)


@given(rows=logs, shuffle=st.randoms())
def test_row_order_does_not_matter_and_the_highest_repeat_counts(rows, shuffle, triples):
    ratings = build(rows)
    assert triples(ratings) == {(str(u), i): max(r[2] for r in rows if r[:2] == (u, i)) for u, i, _ in rows}
    shuffle.shuffle(rows)
    assert build(rows).digest() == ratings.digest()


def test_the_digest_follows_ids_values_and_scale():
    edits = [ROWS, [*ROWS[:3], ("a", "y", 2)], [*ROWS[:3], ("c", "y", 1)], ROWS[:3]]
    assert len({build(rows).digest() for rows in edits} | {build(ROWS, Scale(1, 5, 3)).digest()}) == 5


def test_counts_starts_hits_and_relevance():
    ratings = build(ROWS)
    assert ratings.user_starts.tolist() == [0, 2, 4]
    assert ratings.item_counts.tolist() == [1, 2, 1]
    assert ratings.liked.tolist() == [False, True, True, False]
    assert ratings.relevance.tolist() == [-1, 1, 0.5, -0.5]
    assert ratings.select(np.array([2, 3])).user_starts.tolist() == [0, 0, 2]


def test_another_item_order_keeps_the_triples(triples):
    moved = build(ROWS).with_item_order(np.array([2, 0, 1]))
    assert moved.items.ids.tolist() == ["z", "x", "y"]
    assert moved.item_rows.tolist() == [0, 2, 1, 2]
    assert triples(moved) == triples(build(ROWS))


def test_a_number_is_looked_up_as_its_text():
    ids, rows = Vocabulary.encode([7, "007", "7", 10])
    assert (ids.ids.tolist(), rows.tolist()) == (["007", "10", "7"], [2, 0, 2, 1])
    assert (ids.row(7), 10 in ids, "07" in ids) == (2, True, False)


@pytest.mark.parametrize("liked", [1, 6, float("nan")])
def test_liked_lies_on_the_scale(liked):
    with pytest.raises(InputError, match="liked="):
        Scale(1, 5, liked)
