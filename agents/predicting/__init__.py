"""Agents that predict each rating, and then allocate."""
