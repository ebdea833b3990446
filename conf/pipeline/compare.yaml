# Compares `model` with `baseline` query by query: on the metrics that the two runs recorded or,
# with data.test, on that file.
name: compare

backend: {factory: stages.core.backend.open_backend, params: [device, threads]}

nodes:
  sides: {stage: stages.analysis.comparison.read_sides, params: [model, baseline]}
  task: {stage: stages.analysis.comparison.judging_task, inputs: {sides: sides}, params: objective}
  outcomes: {stage: stages.analysis.comparison.guardrail_columns, params: compare}
  reading_rules:
    stage: stages.analysis.comparison.rules_of
    inputs: {sides: sides, task: task, outcomes: outcomes}
    params: [evaluation, metrics]
  scored:
    stage: stages.analysis.comparison.score_sides
    inputs: {sides: sides, task: task, rules: reading_rules}
    params: data
  unused: {stage: stages.analysis.comparison.unused_data, inputs: {scored: scored}, params: data}
  shown_columns: {stage: stages.analysis.comparison.shown_columns, params: compare}
  texts:
    stage: stages.analysis.comparison.texts_on_file
    inputs: {columns: shown_columns, scored: scored}
    params: data
  comparison:
    stage: stages.analysis.comparison.judge_sides
    inputs: {sides: sides, task: task, scored: scored, texts: texts}
    params: [evaluation, metrics, compare]
  text: {stage: stages.analysis.comparison.describe, inputs: {comparison: comparison}}

report:
  summary:
    result: text
    warning: unused
    comparison: comparison
    gate: comparison.gate
  files:
    comparison.json: {value: comparison, writer: stages.analysis.comparison.save_comparison}
  pages:
    report.html: stages.analysis.report.write_report
