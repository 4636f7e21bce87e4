"""A2Fair and the learner that it shares with DRR and FairRec, the rankers, and the tasks' own agents."""

import lazy_loader

# The names in __init__.pyi are imported on first use, since `item-ranker` needs no torch.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
