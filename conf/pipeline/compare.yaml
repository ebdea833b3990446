# Compares `model` with `baseline` query by query: on the metrics that the two runs recorded or,
# with data.test, on that file.
name: compare

backend: {factory: stages.backend.open_backend, params: [device, threads]}

nodes:
  contenders: {stage: stages.comparison.read_contenders, params: [model, baseline]}
  unused: {stage: stages.comparison.unused_data, params: data}
  scored: {stage: stages.comparison.score_both, inputs: {contenders: contenders}, params: data}
  rescored:
    stage: stages.comparison.measure_both
    inputs: {contenders: contenders, scored: scored}
    params: [evaluation, metrics]
  comparison:
    stage: stages.comparison.compare
    inputs: {contenders: contenders, rescored: rescored}
    params: compare
  text: {stage: stages.comparison.describe, inputs: {comparison: comparison}}

report:
  summary:
    result: text
    warning: unused
    comparison: comparison
  files:
    comparison.json: {value: comparison, writer: stages.comparison.save_comparison}
