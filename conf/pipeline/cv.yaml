# K-fold cross-validation of data.train by query. data.valid serves only for early stopping.
name: cv

backend: {factory: stages.backend.open_backend, params: [device, threads]}

nodes:
  label_rules: {stage: stages.ingest.label_rules, params: objective}
  reading_rules:
    stage: stages.evaluation.reading.reading_rules
    inputs: {rules: label_rules}
    params: [metrics]
  train: {stage: stages.ingest.read_train, inputs: {rules: reading_rules}, params: data}
  valid:
    stage: stages.ingest.read_valid
    inputs: {schema: train.schema, rules: reading_rules}
    params: data
  folds: {stage: stages.comparison.deal_folds, inputs: {targets: train.targets}, params: cv}
  validated:
    stage: stages.comparison.cross_validate
    inputs: {data: train, folds: folds, valid: valid}
    params:
      [rounds, early_stopping_rounds, init_model, cuts, objective, sampling, tree, evaluation, metrics]

report:
  summary:
    data_warnings: train.warnings
    data: validated.sizes
    metrics: validated.metrics
    mean_of_folds: validated.spread
    model_digests: validated.model_digests
  files:
    evaluation: {value: validated.evaluations, writer: stages.evaluation.save_evaluations}
  pages:
    report.html: stages.report.write_report
