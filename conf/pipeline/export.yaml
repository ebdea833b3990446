# Writes the model of an earlier run to `output` in another system's format, with check rows.
name: export

backend: {factory: stages.core.backend.open_backend, params: [device, threads]}

nodes:
  source_spared: {stage: stages.model.export.spare_source, params: [model, output]}
  model: {stage: stages.model.stored_model, params: [model]}
  model_digest: {stage: stages.model.model_digest, inputs: {model: model}}
  exported: {stage: stages.model.export.export_model, inputs: {model: model}, params: [export, output]}

report:
  summary:
    model_digest: model_digest
    output: exported.file
    check_file: exported.check_file
    check_rows: exported.check_rows
    export_notes: exported.notes
