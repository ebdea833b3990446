"""Objectives whose loss looks at one row at a time: regression and classification."""
