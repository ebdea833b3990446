# The keys of Hydra's Optuna plugin, which itself works only with Optuna 2.
defaults:
  - sampler: tpe

_target_: hydra_plugins.rankline.OptunaSweeper # pipelines/sweeps/optuna_sweeper.py
direction: minimize
storage: null
study_name: null
n_trials: 20
n_jobs: 2
max_failure_rate: 0.0
search_space: null
params: null
custom_search_space: null
