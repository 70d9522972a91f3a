"""Gaussian mixtures: how to fit them and how to compare them."""
