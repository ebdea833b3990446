# The ranker to start from: four models, summed into one forest that scores row by row.
# docs/quality.md says how they were chosen. The first has the settings at the top, and each of
# the others changes some of those.
data:
  categorical_ids: true
target_statistics:
  enabled: true
metrics: [ndcg@10, ndcg@1, ndcg@5]
rounds: 2000
early_stopping_rounds: 300
stopping:
  min_rounds: 100
  holdout: 0.1 # of the training queries, where there is no validation data

# Noisy ranks and random splits overfit slowly, which suits small data and noisy labels.
objective:
  name: rank:yetirank
tree:
  extra_trees: true
  max_depth: 6
  learning_rate: 0.1
  reg_lambda: 300
sampling:
  colsample_bynode: 0.3

blend:
  members:
    shallow_ndcg:
      objective: {name: "rank:ndcg"}
      tree: {grow_policy: symmetric, max_depth: 4, max_leaves: 0, extra_trees: false, reg_lambda: 10}
      sampling: {colsample_bynode: 0.5}
    shallow_yetirank:
      objective: {name: "rank:yetirank", yetirank_draws: 3}
      tree: {grow_policy: symmetric, max_depth: 4, max_leaves: 0, extra_trees: false, reg_lambda: 30}
      sampling: {colsample_bynode: 0.5}
    # Plain LambdaMART, for large data and exact labels.
    ndcg:
      objective: {name: "rank:ndcg"}
      tree: {extra_trees: false, reg_lambda: 1}
      sampling: {colsample_bynode: 1.0}
      weight: 0.5
