"""Replays a function's hundreds of small steps on a GPU with one launch."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten


class CudaGraph:
    """A copy of it starts afresh."""

    def __init__(self) -> None:
        self._fixed: object = None

    def __reduce__(self) -> tuple:
        return CudaGraph, ()

    def run(
        self, function: Callable[..., Tensor], arguments: tuple, device: torch.device, fixed: object
    ) -> Tensor:
        """`function(*arguments)`, which are float32 tensors on the CPU, or dicts of them.

        `fixed` stands for all else that the function reads. When it changes, the graph is recorded again.
        """
        leaves, structure = tree_flatten(arguments)
        packed = torch.cat([leaf.flatten() for leaf in leaves])
        if fixed != self._fixed:
            self._fixed = fixed
            self._graph: torch.cuda.CUDAGraph | None = None
            self._packed = packed.to(device)
            parts = self._packed.split([leaf.numel() for leaf in leaves])
            self._arguments = tree_unflatten(map(Tensor.view_as, parts, leaves), structure)
            return function(*self._arguments)  # What it sets up on first use must not be recorded.
        self._packed.copy_(packed)
        with torch.cuda.device(device):
            if self._graph is None:
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graph, stream=torch.cuda.Stream()):
                    self._result = function(*self._arguments)
            self._graph.replay()
        return self._result
