# Needs the package cmaes.
_target_: optuna.samplers.CmaEsSampler
seed: null
independent_sampler: null
warn_independent_sampling: true
consider_pruned_trials: false
restart_strategy: null
inc_popsize: -1
use_separable_cma: false
source_trials: null
