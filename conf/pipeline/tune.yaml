# Searches the settings in conf/search_space.yaml, then runs pipeline=train with the winner's.
defaults:
  - /search_space@_global_
  - train
  - /trials@_here_
  - _self_

name: tune

search:
  plan:
    stage: stages.analysis.tuning.plan_search
    inputs: {train: train, valid: valid}
    params: [tune, metrics, objective, init_model, relative]
  budget: [tune.trials, tune.seconds]
  measured: valid_metrics
  refine: stages.analysis.tuning.choose_blend
  verdict: stages.analysis.tuning.judge_winner
  # The search has found the winner's rounds.
  winner: {early_stopping_rounds: null}
