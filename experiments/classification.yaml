# Ten classes. Without data.train it reads handwritten digits; with it, set objective.num_class.
objective:
  name: multi:softprob
  num_class: 10
tree:
  max_depth: 4
  learning_rate: 0.2
rounds: 200
metrics: [mlogloss, merror, auc]
early_stopping_rounds: 20

example: digits
pipeline:
  nodes:
    train: {stage: stages.ingest.examples.read_train, params: [data, memory, example]}
    valid: {stage: stages.ingest.examples.read_valid, params: [data, memory, example]}
    test: {stage: stages.ingest.examples.read_test, params: [data, memory, example]}
