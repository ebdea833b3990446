# Compares `model` with `baseline` query by query: on the metrics that the two runs recorded or,
# with data.test, on that file.
name: compare

backend: {factory: stages.core.backend.open_backend, params: [device, threads]}

nodes:
  contenders: {stage: stages.analysis.comparison.read_contenders, params: [model, baseline]}
  segments: {stage: stages.analysis.comparison.segment_columns, params: [evaluation, metrics]}
  scored:
    stage: stages.analysis.comparison.score_both
    inputs: {contenders: contenders, segments: segments}
    params: data
  unused: {stage: stages.analysis.comparison.unused_data, inputs: {scored: scored}, params: data}
  rescored:
    stage: stages.analysis.comparison.measure_both
    inputs: {contenders: contenders, scored: scored}
    params: [evaluation, metrics]
  comparison:
    stage: stages.analysis.comparison.judge
    inputs: {contenders: contenders, scored: scored, rescored: rescored, segments: segments}
    params: compare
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
