"""Top-k lists from a static model: Item Loss Equalization and the baselines of its paper."""
