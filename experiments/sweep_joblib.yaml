# A grid, two jobs at a time on this machine. Needs the `sweeps` extra.
defaults:
  - ltr_ndcg
  - override /hydra/launcher: joblib
  - _self_

hydra:
  mode: MULTIRUN
  launcher:
    n_jobs: 2
  sweeper:
    params:
      tree.max_depth: 4,6
      tree.learning_rate: 0.1,0.3
