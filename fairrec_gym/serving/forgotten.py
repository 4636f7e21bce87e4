"""The users of a log who were forgotten. Their marks outlast changes to the log, and cannot be guessed."""

import hmac
import secrets
from functools import cache
from hashlib import sha256
from heapq import nsmallest

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.records.formats import LedgerRecord

_PASSAGES = 512
_PASSAGE_LENGTH = 24  # ratings: too many to guess, and few enough to outlast a log's growth


class ForgottenUsers:
    """A mark is an HMAC of the id. The ledger holds its key only under the digests of passages of the log.

    So any later log that shares one passage gives the key back, and the ledger alone does not.
    """

    def __init__(self, record: LedgerRecord, log: Ratings) -> None:
        self._record, self._pads = record, cache(lambda: _pads(log))
        pads = self._pads() if record.keys else {}
        known = [pad ^ int(record.keys[tag], 16) for tag, pad in pads.items() if tag in record.keys]
        self._keys = list(dict.fromkeys(known)) or [secrets.randbits(192)]
        self.are_of_another_log = bool(record.keys) and not known

    def __contains__(self, user: str) -> bool:
        marks = self._record.forgotten
        return bool(marks) and any(_mark(key, user) in marks for key in self._keys)

    def add(self, users: list[str]) -> None:
        key, record = self._keys[0], self._record
        record.forgotten |= {_mark(key, user) for user in users}
        if record.forgotten:
            record.keys = {tag: f"{pad ^ key:x}" for tag, pad in self._pads().items()} | record.keys


def _mark(key: int, user: str) -> str:
    return hmac.digest(key.to_bytes(24), user.encode(), "sha256").hex()


def _pads(log: Ratings) -> dict[str, int]:
    """By a tag of each. A passage starts at a user's first rating, in the order of the ids."""
    log, users, pads = log.with_item_order(np.argsort(log.items.ids)), log.users.ids.tolist(), {}
    for row in nsmallest(_PASSAGES, range(len(users)), lambda row: sha256(users[row].encode()).digest()):
        part = log.select((log.user_starts[row] + np.arange(_PASSAGE_LENGTH)) % len(log))
        triples = log.users.ids[part.user_rows], log.items.ids[part.item_rows], part.values
        digest = sha256(repr([column.tolist() for column in triples]).encode()).hexdigest()
        pads[digest[:16]] = int(digest[16:], 16)
    return pads
