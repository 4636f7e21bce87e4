"""Run folders, sweeps, and the reproductions of the two papers."""
