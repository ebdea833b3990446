# K-fold cross-validation of data.train by query. data.valid serves only for early stopping.
defaults:
  - /training@_here_
  - _self_

name: cv

nodes:
  initial: {stage: stages.analysis.cross_validation.start_afresh}
  data_summary: null
  folds:
    stage: stages.analysis.cross_validation.deal_folds
    inputs: {targets: train.targets}
    params: cv
  fold:
    stage: stages.analysis.cross_validation.take_fold
    inputs: {data: train, folds: folds, number: copy}
  results:
    stage: stages.analysis.cross_validation.fold_result
    inputs: {model: model, targets: test.targets, scores: test_scores, measured: test_metrics, data: test}
  validated:
    stage: stages.analysis.cross_validation.pool_folds
    inputs: {targets: train.targets, folds: folds, results: results}
    params: [evaluation, metrics]
  segments: {stage: stages.analysis.comparison.segment_metrics, inputs: {evaluations: validated.evaluations}}
  no_gate: {stage: stages.analysis.comparison.no_gate, params: compare}

copies:
  count: cv.folds
  gather: results
  instead: {train: fold.train, test: fold.held_out}
  # Only the columns' names and kinds are shared. Whatever reads the rows is made for each fold.
  once: [train.schema]

report:
  summary:
    data_warnings: train.warnings
    data: validated.sizes
    metrics: validated.metrics
    mean_of_folds: validated.spread
    segments: segments
    warning: no_gate
    model_digests: validated.model_digests
  files:
    evaluation: {value: validated.evaluations, writer: stages.evaluation.save_evaluations}
    audit: {value: validated.audit, writer: stages.analysis.comparison.save_audit}
  pages:
    report.html: stages.analysis.report.write_report
