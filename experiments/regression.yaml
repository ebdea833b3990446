# Squared error. Without data.train it predicts the progress of diabetes in 442 patients.
objective:
  name: reg:squarederror
tree:
  max_depth: 3
  learning_rate: 0.05
rounds: 300
metrics: [rmse, mae]
early_stopping_rounds: 20

example: diabetes
pipeline:
  nodes:
    train: {stage: stages.ingest.examples.read_train, params: [data, memory, example]}
    valid: {stage: stages.ingest.examples.read_valid, params: [data, memory, example]}
    test: {stage: stages.ingest.examples.read_test, params: [data, memory, example]}
