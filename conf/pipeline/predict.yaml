# Scores data.test with the model of an earlier run, and writes the scores to `output`.
name: predict

backend: {factory: stages.core.backend.open_backend, params: [device, threads]}

nodes:
  model: {stage: stages.model.stored_model, params: [model]}
  model_digest: {stage: stages.model.model_digest, inputs: {model: model}}
  scored: {stage: stages.model.predict.score_file, inputs: {model: model}, params: data}
  output: {stage: stages.model.predict.score_output, params: [output, predict]}
  written:
    stage: stages.model.predict.write_scores
    inputs: {scored: scored, model: model, output: output}
    params: data

report:
  summary:
    data_warnings: scored.warnings
    output_warnings: written.warnings
    model_digest: model_digest
    data:
      test: {rows: len(scored), queries: len(scored.queries), features: len(model.schema.names)}
    output: written.file
