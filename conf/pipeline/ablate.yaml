# Trains without each feature in turn, then runs pipeline=train on the fewest that are no worse.
defaults:
  - train
  - /trials@_here_
  - _self_

name: ablate

search:
  plan:
    stage: stages.analysis.ablation.plan_ablation
    inputs: {train: train, valid: valid}
    params: [ablate, metrics, objective, early_stopping_rounds, init_model]
  measured: [valid_metrics, model]
  propose: stages.analysis.ablation.propose_features
  # Test data and the gate are left to the experiment that the run writes.
  run:
    promote: null
    pipeline.nodes.test: {stage: stages.analysis.ablation.no_test_data}
    pipeline.nodes.baseline: {stage: stages.analysis.ablation.no_baseline}
