# Position debiasing. Without data.train it learns from simulated clicks, and is validated and
# tested on the true grades. To see the gain: -m objective.lambdarank_unbiased=false,true
objective:
  name: rank:ndcg
  lambdarank_unbiased: true
tree:
  max_depth: 4
  learning_rate: 0.1
rounds: 100
metrics: [ndcg@10, ndcg@3]

example: clicks
pipeline:
  nodes:
    train: {stage: stages.ingest.examples.read_train, params: [data, memory, example]}
    valid: {stage: stages.ingest.examples.read_valid, params: [data, memory, example]}
    test: {stage: stages.ingest.examples.read_test, params: [data, memory, example]}
