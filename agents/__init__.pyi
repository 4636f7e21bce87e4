from .a2fair import A2Fair as A2Fair
from .ranker import RankerPolicy as RankerPolicy
