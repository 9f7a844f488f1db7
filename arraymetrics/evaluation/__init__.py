"""Judging a model: baselines, intervals, verdicts, thresholds, splits and penalties."""
