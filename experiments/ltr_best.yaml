# The ranker to start from: the best all-round settings in docs/quality.md. Noisy ranks and
# random splits overfit slowly, so it also does without validation data.
data:
  categorical_ids: true
objective:
  name: rank:yetirank
tree:
  extra_trees: true
  max_depth: 6
  learning_rate: 0.1
  reg_lambda: 300 # slows learning on small data, where 1,000 rounds would otherwise be too many
sampling:
  colsample_bynode: 0.3
target_statistics:
  enabled: true
rounds: 1000
metrics: [ndcg@10, ndcg@1, ndcg@5]
early_stopping_rounds: null # small validation sets stop it too soon
