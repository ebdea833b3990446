# Searches for the best validation NDCG@10.
defaults:
  - ltr_ndcg
  - override /hydra/sweeper: optuna
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    direction: maximize
    n_trials: 20
    n_jobs: 1
    sampler:
      seed: 0 # a rerun then proposes the same trials, and finds them in the cache
    params:
      tree.max_depth: range(3, 9)
      tree.learning_rate: tag(log, interval(0.02, 0.4))
      sampling.subsample: interval(0.5, 1.0)
