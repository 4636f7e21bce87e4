"""What a run, an agent or a model remembers of where it was trained."""

from dataclasses import asdict, dataclass, field

from fairrec_gym.records import migrations
from fairrec_gym.records.storage import Document, Store
from fairrec_gym.records.user_code import Digests


@dataclass(frozen=True)
class Origin:
    fingerprint: str
    keywords: Document
    in_memory: list[str] = field(default_factory=list)  # keywords whose data it does not hold
    code: Digests = field(default_factory=dict)  # of the user's own task, reward, protocol and simulator
    columns_by_position: bool = False  # how a log without a header is read

    def stored(self) -> Document:
        """Plain values, since a saved model pickles them."""
        return {"format": _ORIGINS.format} | asdict(self)

    @staticmethod
    def from_stored(stored: Document) -> "Origin":
        return _ORIGINS.load(migrations.origin_document(stored), "The record of its training")


_ORIGINS = Store(Origin, "Train it again.", migrations.ORIGINS)
