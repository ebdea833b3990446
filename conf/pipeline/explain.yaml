# Ranks the features of an earlier run's model. With `output`, also writes each feature's
# contribution to the score of each row of data.test.
name: explain

backend: {factory: stages.core.backend.open_backend, params: [device, threads]}

nodes:
  model: {stage: stages.model.stored_model, params: [model]}
  model_digest: {stage: stages.model.model_digest, inputs: {model: model}}
  importance: {stage: stages.model.explain.feature_importance, inputs: {model: model}}
  output: {stage: stages.model.explain.contribution_output, params: [output]}
  written:
    stage: stages.model.explain.write_contributions
    inputs: {model: model, output: output}
    params: data

report:
  summary:
    importance: importance.text
    output_warnings: written.warnings
    model_digest: model_digest
    data:
      test: {rows: written.rows}
    output: written.file
  files:
    importance.csv: {value: importance, writer: stages.model.explain.save_importance}
