# Trains a model and evaluates it on each split, against a baseline if there is one. The training
# graph is in conf/training.yaml.
defaults:
  - /baseline@_here_
  - /training@_here_
  - _self_

name: train

nodes:
  no_gain: {stage: stages.model.continuing.no_gain_warning, inputs: {initial: initial.model, model: model}}
  blend_warning: {stage: stages.blend.blend_warning, params: [blend, objective]}
  new_rounds: {stage: stages.model.continuing.new_rounds, inputs: {model: model, initial: initial.model}}
  position_bias: {stage: stages.objective.learnt_bias, inputs: {history: boost.position_bias, model: added}}
  segments: {stage: stages.analysis.comparison.segment_metrics, inputs: {evaluations: review.evaluations}}
  with_relevant: {stage: stages.analysis.comparison.metrics_with_relevant, inputs: {evaluations: review.evaluations}}
  audit:
    stage: stages.analysis.comparison.audit_training
    inputs: {model: model, train: train, valid: valid, test: test, valid_scores: valid_scores, test_scores: test_scores}
    params: [init_model]
  comparison:
    stage: stages.analysis.comparison.judge_training
    inputs:
      baseline: baseline_scores
      model: model
      audit: audit
      task: task
      train: train.targets
      valid: valid.targets
      test: test.targets
      train_scores: train_scores
      valid_scores: valid_scores
      test_scores: test_scores
      valid_data: valid
      test_data: test
      texts: texts
    params: [evaluation, metrics, compare]
  verdict: {stage: stages.analysis.comparison.describe, inputs: {comparison: comparison}}

report:
  summary:
    data_summary: data_summary.text
    data_warnings: data_summary.warnings
    memory: memory.text
    memory_plan:
      mode: memory.mode
      estimated_bytes: memory.estimated_bytes
      limit_bytes: memory.limit_bytes
    model_digest: model_digest
    earlier_rounds: initial.rounds
    rounds: new_rounds
    best_round: model.best_round
    blend: blend.text
    blend_members: blend.members
    blend_warning: blend_warning
    data:
      train:
        rows: train.targets.rows
        queries: len(train.targets.queries)
        features: len(train.schema.names)
      valid:
        rows: valid.targets.rows
        queries: len(valid.targets.queries)
        features: len(valid.schema.names)
      test:
        rows: test.targets.rows
        queries: len(test.targets.queries)
        features: len(test.schema.names)
    metrics: {train: train_metrics.means, valid: valid_metrics.means, test: test_metrics.means}
    queries_without_relevant:
      train: train_metrics.queries_without_relevant
      valid: valid_metrics.queries_without_relevant
      test: test_metrics.queries_without_relevant
    metrics_with_relevant: with_relevant
    position_bias: position_bias.clicks
    position_bias_of_misses: position_bias.misses
    clicks_by_position: position_bias.text
    constraints: review.constraints
    warning: review.text
    warnings: review.warnings
    init_model_warning: no_gain
    baseline: baseline_metrics
    segments: segments
    result: verdict
    comparison: comparison
    gate: comparison.gate
  files:
    model.json: {value: model, writer: stages.model.save_model}
    cuts: {value: cuts}
    evaluation: {value: review.evaluations, writer: stages.evaluation.save_evaluations}
    audit: {value: audit, writer: stages.analysis.comparison.save_audit}
    data_summary.json: {value: data_summary, writer: stages.ingest.save_summary}
    comparison.json: {value: comparison, writer: stages.analysis.comparison.save_comparison}
  pages:
    report.html: stages.analysis.report.write_report
    model: stages.model.serving.write_mlflow_model
  curves: {valid: boost.valid, held_back: boost.held_back}
  notes:
    no_held_out_data:
      unless: [valid, test]
      say: >-
        These metrics are on the training data, so they overstate the model.
        Set data.valid or data.test to measure it on held-out data.
