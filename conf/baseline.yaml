# Scores a training run's baseline. These nodes come first, so that one that does not line up with
# the rows is refused before any training. Without a baseline, the others are skipped.
nodes:
  baseline:
    stage: stages.analysis.comparison.find_baseline
    inputs: {train: train.targets, valid: valid.targets, test: test.targets}
    params: [compare, baseline]
  baseline_scores:
    stage: stages.analysis.comparison.score_baseline
    inputs: {baseline: baseline, train: train, valid: valid, test: test, task: task, rules: reading_rules}
    params: data
  baseline_metrics:
    stage: stages.analysis.comparison.measure_baseline
    inputs: {baseline: baseline_scores, task: task}
    params: [evaluation, metrics, compare]
  shown_columns: {stage: stages.analysis.comparison.shown_columns, params: compare}
  texts:
    stage: stages.analysis.comparison.texts_in_training
    inputs: {columns: shown_columns, baseline: baseline, schema: train.schema, valid: valid.targets, test: test.targets}
    params: data
