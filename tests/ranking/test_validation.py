import numpy as np
import pytest

from fairrec_gym.errors import InputError
from fairrec_gym.ranking.popularity import HEAD, MID, TAIL, head_mid_tail
from fairrec_gym.ranking.validation import hold_out_tenth, split_interactions
from tests.ranking.logs import log_of, pairs_of, small_log


def test_each_users_share_of_each_part():
    log = log_of([range(n) for n in (0, 1, 2, 3, 19, 20, 100)], 100)
    split = split_interactions(log, 0)
    assert np.diff(split.train.user_starts).tolist() == [0, 1, 1, 1, 17, 16, 80]
    assert np.diff(split.validation.user_starts).tolist() == [0, 0, 0, 1, 1, 2, 10]
    assert np.diff(split.test.user_starts).tolist() == [0, 0, 1, 1, 1, 2, 10]
    assert np.diff(hold_out_tenth(log, 0)[0].user_starts).tolist() == [0, 1, 1, 2, 18, 18, 90]


def test_the_parts_share_nothing_lose_nothing_and_follow_the_seed():
    split = split_interactions(small_log(), 0)
    train, validation, test = map(pairs_of, (split.train, split.validation, split.test))
    assert sorted([*train, *validation, *test]) == sorted(pairs_of(small_log()))
    assert pairs_of(split.seen) == train | validation
    assert pairs_of(split_interactions(small_log(), 0).test) == test
    assert len(pairs_of(split_interactions(small_log(), 1).test) & test) < 0.2 * len(test)


def test_a_log_too_thin_to_split_is_refused():
    with pytest.raises(InputError, match="3 interactions"):
        split_interactions(log_of([[0, 1], [2]], 3), 0)


def test_head_and_tail_are_a_fifth_of_the_interactions_and_not_of_the_items():
    counts = np.array([5, 19, 0, 18, 17, 16, 10, 8, 7])  # 100: the head needs 19 + 18, the tail 5 + 7 + 8
    assert head_mid_tail(counts).tolist() == [TAIL, HEAD, TAIL, HEAD, MID, MID, MID, TAIL, TAIL]
