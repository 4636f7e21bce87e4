"""A benchmark for fair recommendation by reinforcement learning. Importing it registers the environments."""

import warnings

import lazy_loader

import envs_registry
from fairrec_gym.envs import ids

__version__ = "0.4.0"

# The names in __init__.pyi are imported on first use, so an environment alone never loads torch or pandas.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)

ids.register(envs_registry.PRESETS | envs_registry.SUITE_PRESETS)
# Gymnasium warns of any id that has a later version, but results on this one must stay easy to repeat.
warnings.filterwarnings("ignore", r".*FairRec-\w+-Popularity-v0 is out of date", DeprecationWarning)
