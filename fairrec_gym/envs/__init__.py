"""The Gymnasium and Stable-Baselines3 environments, over one implementation of the dynamics."""
