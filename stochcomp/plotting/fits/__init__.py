"""Figures of fits, forecasts, maxima and profiles."""
