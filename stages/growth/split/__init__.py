"""Kernels that find each node's best split in its histogram.

`exact` scores every numeric threshold, `random` one drawn threshold a feature, and `categories`
sets of categories. `gain` has the formulas, and `features` says which features a node may use.
"""
