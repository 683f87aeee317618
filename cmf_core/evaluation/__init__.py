"""Judging models on a log: splits, baselines and metrics."""
