"""The forms of action, by their value of `action=`."""

from fairrec_gym.engine.actions.candidate import CandidateActions, ScoreActions
from fairrec_gym.engine.actions.catalogue import ItemActions, VectorActions
from fairrec_gym.engine.actions.form import ActionForm

ACTION_FORMS: dict[str, type[ActionForm]] = {
    "vector": VectorActions,
    "item": ItemActions,
    "candidate": CandidateActions,
    "scores": ScoreActions,
}
