# Makes a run of an XGBoost or LightGBM model, so that its id works wherever a trained run's does.
name: import

backend: {factory: stages.core.backend.open_backend, params: [device, threads]}

nodes:
  model: {stage: stages.model.export.import_model, params: [import, model]}
  model_digest: {stage: stages.model.model_digest, inputs: {model: model}}

report:
  summary:
    model_digest: model_digest
    objective: model.task.objective
    features: len(model.schema.names)
    trees: len(model.forest)
    best_round: model.best_round
    absent_entries: model.schema.absent
  files:
    model.json: {value: model, writer: stages.model.save_model}
  pages:
    model: stages.model.serving.write_mlflow_model
