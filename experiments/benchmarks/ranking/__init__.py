"""Ranking quality on real data: the presets and the tuner beside other trainers."""
