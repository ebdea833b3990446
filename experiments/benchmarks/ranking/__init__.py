"""Ranking quality by cross-validation: the preset and the tuner beside other trainers."""
