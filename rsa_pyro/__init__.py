"""Rational Speech Act models on Pyro."""
