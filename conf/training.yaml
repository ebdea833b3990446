# The training graph, which every pipeline that trains runs. Nodes that need an absent split are
# skipped, and `a or b` reads b if a gave nothing.
backend: {factory: stages.core.backend.open_backend, params: [device, threads]}

# The run's own settings give a blend's first member. Each other has its own copy of these nodes.
members:
  settings: stages.blend.member_settings
  own: [task, held_back, boost, added, member_scores, member_valid_scores, member_stopped_on, member_metrics, member]
  gather: other_members

nodes:
  label_rules: {stage: stages.objective.label_rules, params: objective}
  outcomes: {stage: stages.analysis.comparison.guardrail_columns, params: compare}
  reading_rules:
    stage: stages.evaluation.reading.evaluation_rules
    inputs: {rules: label_rules, outcomes: outcomes}
    params: [evaluation, metrics]
  train: {stage: stages.ingest.limited.read_train, inputs: {rules: reading_rules}, params: [data, memory]}
  initial: {stage: stages.model.continuing.read_initial, inputs: {schema: train.schema}, params: [init_model]}
  valid:
    stage: stages.ingest.limited.read_valid
    inputs: {schema: initial.schema, rules: reading_rules}
    params: [data, memory]
  test:
    stage: stages.ingest.limited.read_test
    inputs: {schema: initial.schema, rules: reading_rules}
    params: [data, memory]
  data_summary:
    stage: stages.ingest.summarise
    inputs: {train: train, valid: valid, test: test, rules: reading_rules}
  task: {stage: stages.objective.define_task, inputs: {targets: train.targets}, params: objective}
  statistics:
    stage: stages.target_statistics.target_statistics
    inputs: {data: train, rules: reading_rules}
    params: target_statistics
  encoded: {stage: stages.target_statistics.encode_training, inputs: {data: train, statistics: statistics}}
  valid_encoded:
    stage: stages.target_statistics.encode_held_out
    inputs: {data: valid, statistics: statistics}
  relative: {stage: stages.relative.choose_relative, inputs: {data: train}, params: relative}
  blend_plan: {stage: stages.blend.plan_blend, inputs: {initial: initial.model}, params: [blend, objective]}
  member_trees: {stage: stages.blend.member_trees, inputs: {plan: blend_plan}, params: [blend, objective, tree]}
  memory:
    stage: stages.growth.memory.plan_memory
    inputs: {train: encoded or train, valid: valid, test: test, task: task, relative: relative, members: member_trees}
    params: [memory, cuts, sampling, tree]
  paging: {stage: stages.growth.memory.paging_of, inputs: {plan: memory}, params: memory}
  cuts: {stage: stages.cuts.quantile_cuts, inputs: {data: encoded or train}, params: cuts}
  relative_cuts:
    stage: stages.relative.add_relative_cuts
    inputs: {cuts: cuts, relative: relative}
    params: cuts
  pages:
    stage: stages.ellpack.pack
    inputs: {data: encoded or train, cuts: relative_cuts or cuts, paging: paging}
  start:
    stage: stages.model.continuing.initial_scores
    inputs: {data: train, task: task, initial: initial.model}
  valid_start:
    stage: stages.model.continuing.initial_scores
    inputs: {data: valid, task: task, initial: initial.model}
  held_back:
    stage: stages.evaluation.hold_back
    inputs: {targets: train.targets, valid: valid.targets, task: task}
    params: [metrics, early_stopping_rounds, stopping]

  boost:
    repeat: rounds
    first_round: initial.rounds
    carry:
      scores: {first: start, next: update}
      valid_scores_so_far: {first: valid_start, next: valid_update}
    body:
      grads:
        stage: stages.objective.gradients
        inputs: {scores: scores, targets: train.targets, task: task}
        params: objective
      leave_out: {stage: stages.evaluation.leave_out, inputs: {gradients: grads, held_back: held_back}}
      earlier_bias:
        stage: stages.model.continuing.resume_position_bias
        inputs: {gradients: grads, initial: initial.model}
      sample:
        stage: stages.sampling.sample_rows
        inputs: {gradients: grads, targets: train.targets}
        params: sampling
      columns:
        stage: stages.sampling.sample_columns
        inputs: {pages: pages, task: task, schema: train.schema}
        params: sampling
      grow:
        stage: stages.growth.grow_trees
        inputs: {pages: pages, sample: sample, columns: columns, schema: encoded.schema or train.schema}
        params: tree
      adapt:
        stage: stages.growth.adapt_leaves
        inputs: {grown: grow, scores: scores, sample: sample, targets: train.targets, task: task}
        params: tree
      update:
        stage: stages.growth.add_leaves
        inputs: {scores: scores, grown: adapt}
      valid_update:
        stage: stages.model.predict.add_trees
        inputs: {scores: valid_scores_so_far, data: valid_encoded or valid, grown: adapt, cuts: relative_cuts}
      watch:
        stage: stages.evaluation.watch
        inputs: {scores: valid_update, targets: valid.targets, task: task}
        params: [evaluation, metrics]
      held_back_watch:
        stage: stages.evaluation.watch
        inputs: {scores: update, targets: held_back.watched, task: task}
        params: [evaluation, metrics]
    collect: {trees: adapt.trees, valid: watch, held_back: held_back_watch, position_bias: grads.position_bias}
    until:
      stage: stages.evaluation.early_stopping
      inputs: {history: valid or held_back}
      params: [metrics, early_stopping_rounds, stopping]

  added:
    stage: stages.model.assemble
    inputs:
      trees: boost.trees
      history: boost.valid or boost.held_back
      task: task
      schema: initial.schema
      cuts: relative_cuts
    params: [metrics, early_stopping_rounds, stopping]

  member_scores:
    stage: stages.blend.member_scores
    inputs: {model: added, data: encoded or train, plan: blend_plan}
  member_valid_scores:
    stage: stages.blend.member_valid_scores
    inputs: {model: added, data: valid_encoded or valid, is_wanted: blend_plan.chooses_weights}
  member_stopped_on:
    stage: stages.blend.stopped_on
    inputs: {model: added, targets: train.targets, valid: valid.targets, is_wanted: blend_plan.chooses_weights}
    params: [metrics, early_stopping_rounds, stopping]
  member_metrics:
    stage: stages.evaluation.evaluate
    inputs: {scores: member_valid_scores or member_scores, targets: member_stopped_on, task: task}
    params: [evaluation, metrics]
  member:
    stage: stages.blend.member_of
    inputs: {model: added, scores: member_scores, history: boost.valid, measured: member_metrics}
  blend:
    stage: stages.blend.blend
    inputs: {main: member, others: other_members, plan: blend_plan, targets: train.targets, initial: initial.model}
  lesson: {stage: stages.blend.lesson_of, inputs: {scores: blend.scores, targets: train.targets}}
  taught:
    stage: stages.blend.teach
    inputs: {lesson: lesson, teacher: blend.model, plan: blend_plan, data: encoded or train, pages: pages}
    params: [tree, sampling]

  ordered:
    stage: stages.model.category_order.order_categories
    inputs: {model: taught or blend.model or added, statistics: statistics}
  start_metrics:
    stage: stages.model.continuing.starting_metrics
    inputs: {initial: initial.model, data: valid, task: task}
    params: [evaluation, metrics]
  blend_metrics:
    stage: stages.blend.continued_metrics
    inputs: {initial: initial.model, added: ordered or taught or blend.model, plan: blend_plan, data: valid}
    params: [evaluation, metrics]
  model:
    stage: stages.model.continuing.join_models
    inputs:
      initial: initial.model
      added: ordered or taught or blend.model or added
      start: start_metrics
      history: boost.valid
      reached: blend_metrics
      bias: boost.position_bias
  model_digest: {stage: stages.model.model_digest, inputs: {model: model}}

  train_scores: {stage: stages.model.predict.predict, inputs: {model: model, data: train}}
  train_metrics:
    stage: stages.evaluation.evaluate
    inputs: {scores: train_scores, targets: train.targets, task: task}
    params: [evaluation, metrics]
  valid_scores: {stage: stages.model.predict.predict, inputs: {model: model, data: valid}}
  valid_metrics:
    stage: stages.evaluation.evaluate
    inputs: {scores: valid_scores, targets: valid.targets, task: task}
    params: [evaluation, metrics]
  test_scores: {stage: stages.model.predict.predict, inputs: {model: model, data: test}}
  test_metrics:
    stage: stages.evaluation.evaluate
    inputs: {scores: test_scores, targets: test.targets, task: task}
    params: [evaluation, metrics]
  review:
    stage: stages.evaluation.review
    inputs:
      model: model
      train: train_metrics
      valid: valid_metrics
      test: test_metrics
      targets: train.targets
      encoded: encoded.schema
    params: tree
