# The package's public names. Type checkers read this file, and so does __init__.py.

from .draws import fixed_uniform as fixed_uniform
from .draws import pair_uniforms as pair_uniforms
from .engine.availability import Availability as Availability
from .engine.context import Context as Context
from .engine.observations import CandidateFeature as CandidateFeature
from .engine.outcome import Metric as Metric
from .engine.rewards import Terms as Terms
from .engine.rewards import Weights as Weights
from .engine.schedule import Schedule as Schedule
from .engine.schedule import ShuffledCycle as ShuffledCycle
from .engine.shortlists import Shortlist as Shortlist
from .engine.shortlists import Shortlists as Shortlists
from .engine.task import Task as Task
from .envs.ids import register_task as register_task
from .envs.sb3 import make_sb3_vec as make_sb3_vec
from .envs.scenario import visible as visible
from .errors import InputError as InputError
from .experiments.suite import suite as suite
from .harness.agent import Agent as Agent
from .harness.evaluate import evaluate as evaluate
from .harness.predictor import Predictor as Predictor
from .harness.result import Result as Result
from .harness.rule import Rule as Rule
from .harness.runs import Run as Run
from .harness.runs import load_run as load_run
from .harness.runs import train as train
from .harness.training import Training as Training
from .models.simulator import Simulator as Simulator
from .plugins import Between as Between
from .serving.export import export_run as export_run
from .serving.recommender import Recommender as Recommender
from .world.build import World as World
from .world.offers import Offers as Offers
from .world.protocols import Protocol as Protocol
from .world.visible import Visible as Visible

__version__: str
