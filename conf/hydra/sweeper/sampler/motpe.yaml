# Optuna has merged this sampler into TPE. null takes Optuna's default.
_target_: pipelines.sweeps.optuna_search.motpe_sampler
seed: null
consider_prior: null
prior_weight: null
consider_magic_clip: null
consider_endpoints: null
n_startup_trials: 10
n_ehvi_candidates: 24
