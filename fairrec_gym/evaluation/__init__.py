"""The agent interface, and the measuring of agents and worlds."""
