# null takes Optuna's default.
_target_: optuna.samplers.TPESampler
seed: null
consider_prior: null
prior_weight: null
consider_magic_clip: null
consider_endpoints: null
n_startup_trials: 10
n_ei_candidates: 24
multivariate: false
warn_independent_sampling: null
