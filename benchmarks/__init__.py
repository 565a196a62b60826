"""Timing su_jax beside PyTorch."""
