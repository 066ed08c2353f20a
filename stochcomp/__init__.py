"""Stochastic compartmental models: write a model once, choose how it is random."""
