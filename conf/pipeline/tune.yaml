# Searches the settings in conf/search_space.yaml, then runs pipeline=train with the winner's.
defaults:
  - /search_space@_global_
  - train
  - _self_

name: tune

nodes:
  chosen_by: {stage: stages.analysis.comparison.tuned}
  audit: {inputs: {chosen_by: chosen_by}}

search:
  plan:
    stage: stages.analysis.tuning.plan_search
    inputs: {train: train, valid: valid}
    params: [tune, metrics, objective, init_model]
  budget: [tune.trials, tune.seconds]
  # In a trial, these nodes give the fields of a split,
  instead: {train: train, valid: held_out}
  # these keep their values under the starting settings,
  once: [reading_rules, initial, paging]
  # and this is never read.
  without: [test]
  curve: boost.valid
  measured: valid_metrics
  verdict: stages.analysis.tuning.judge_winner
  # The search has found the winner's rounds.
  winner: {early_stopping_rounds: null}
