"""Metrics, physics measures, explanations and the report."""
