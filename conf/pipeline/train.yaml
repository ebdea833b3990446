# Trains a model and evaluates it on each split. Nodes that need an absent split are skipped.
name: train

backend: {factory: stages.backend.open_backend, params: [device, threads]}

nodes:
  label_rules: {stage: stages.ingest.label_rules, params: objective}
  reading_rules:
    stage: stages.evaluation.reading.reading_rules
    inputs: {rules: label_rules}
    params: [metrics]
  train: {stage: stages.memory.read_train, inputs: {rules: reading_rules}, params: [data, memory]}
  initial: {stage: stages.export.read_initial, inputs: {schema: train.schema}, params: [init_model]}
  valid:
    stage: stages.memory.read_valid
    inputs: {schema: initial.schema, rules: reading_rules}
    params: [data, memory]
  test:
    stage: stages.memory.read_test
    inputs: {schema: initial.schema, rules: reading_rules}
    params: [data, memory]
  data_summary:
    stage: stages.ingest.summarise
    inputs: {train: train, valid: valid, test: test, rules: reading_rules}
  task: {stage: stages.objective.define_task, inputs: {targets: train.targets}, params: objective}
  memory:
    stage: stages.memory.plan_memory
    inputs: {train: train, valid: valid, test: test, task: task}
    params: [memory, cuts, sampling, tree]
  paging: {stage: stages.memory.paging_of, inputs: {plan: memory}, params: memory}
  cuts: {stage: stages.cuts.quantile_cuts, inputs: {data: train}, params: cuts}
  pages: {stage: stages.ellpack.pack, inputs: {data: train, cuts: cuts, paging: paging}}
  start:
    stage: stages.export.initial_scores
    inputs: {data: train, task: task, initial: initial.model}
  valid_start:
    stage: stages.export.initial_scores
    inputs: {data: valid, task: task, initial: initial.model}

  boost:
    repeat: rounds
    carry:
      scores: {first: start, next: update}
      valid_scores_so_far: {first: valid_start, next: valid_update}
    body:
      grads:
        stage: stages.objective.gradients
        inputs: {scores: scores, targets: train.targets, task: task}
        params: objective
      sample:
        stage: stages.sampling.sample_rows
        inputs: {gradients: grads, targets: train.targets}
        params: sampling
      columns:
        stage: stages.sampling.sample_columns
        inputs: {pages: pages, task: task}
        params: sampling
      grow:
        stage: stages.growth.grow_trees
        inputs: {pages: pages, sample: sample, columns: columns, schema: train.schema}
        params: tree
      adapt:
        stage: stages.objective.adapt_leaves
        inputs: {grown: grow, scores: scores, sample: sample, targets: train.targets, task: task}
        params: tree
      update:
        stage: stages.growth.add_leaves
        inputs: {scores: scores, grown: adapt}
      valid_update:
        stage: stages.predict.add_trees
        inputs: {scores: valid_scores_so_far, data: valid, grown: adapt}
      watch:
        stage: stages.evaluation.watch
        inputs: {scores: valid_update, targets: valid.targets, task: task}
        params: [evaluation, metrics]
    collect: {trees: adapt.trees, valid: watch}
    until:
      stage: stages.evaluation.early_stopping
      inputs: {history: valid}
      params: [metrics, early_stopping_rounds]

  added:
    stage: stages.model.assemble
    inputs: {trees: boost.trees, history: boost.valid, task: task, schema: initial.schema}
    params: [metrics, early_stopping_rounds]
  model: {stage: stages.export.join_models, inputs: {initial: initial.model, added: added}}
  model_digest: {stage: stages.model.model_digest, inputs: {model: model}}

  train_scores: {stage: stages.predict.predict, inputs: {model: model, data: train}}
  train_metrics:
    stage: stages.evaluation.evaluate
    inputs: {scores: train_scores, targets: train.targets, task: task}
    params: [evaluation, metrics]
  valid_scores: {stage: stages.predict.predict, inputs: {model: model, data: valid}}
  valid_metrics:
    stage: stages.evaluation.evaluate
    inputs: {scores: valid_scores, targets: valid.targets, task: task}
    params: [evaluation, metrics]
  test_scores: {stage: stages.predict.predict, inputs: {model: model, data: test}}
  test_metrics:
    stage: stages.evaluation.evaluate
    inputs: {scores: test_scores, targets: test.targets, task: task}
    params: [evaluation, metrics]
  review:
    stage: stages.evaluation.review
    inputs: {model: model, train: train_metrics, valid: valid_metrics, test: test_metrics}
    params: tree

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
    rounds: len(boost.trees)
    best_round: model.best_round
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
    constraints: review.constraints
    warning: review.text
    warnings: review.warnings
  files:
    model.json: {value: model, writer: stages.model.save_model}
    cuts: {value: cuts}
    evaluation: {value: review.evaluations, writer: stages.evaluation.save_evaluations}
    data_summary.json: {value: data_summary, writer: stages.ingest.save_summary}
  pages:
    report.html: stages.report.write_report
    model: stages.serving.write_mlflow_model
  curves: {valid: boost.valid}
  notes:
    no_held_out_data:
      unless: [valid, test]
      say: >-
        These metrics are on the training data, so they overstate the model.
        Set data.valid or data.test to measure it on held-out data.
