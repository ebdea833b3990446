# The ranker to start from: seven models, from stumps to deep trees. Those that suit the data are
# summed into one forest that scores row by row. docs/quality.md says how they were chosen.
# The first has the settings at the top, and each of the others changes some of those.
data:
  categorical_ids: true
target_statistics:
  enabled: true
  within_queries: false
  folds: 5
  smoothing: 2
metrics: [ndcg@10, ndcg@1, ndcg@5]
rounds: 2000
early_stopping_rounds: 300
stopping:
  min_rounds: 100
  holdout: 0.15 # of the training queries, where there is no validation data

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
  choose_weights: true
  members:
    # Where labels are mostly noise, features act alone or in pairs.
    stumps:
      objective: {name: "rank:yetirank", yetirank_draws: 3}
      tree: {max_depth: 1, learning_rate: 0.3, reg_lambda: 30}
    shallow_yetirank:
      objective: {name: "rank:yetirank", yetirank_draws: 3}
      tree: {max_depth: 2, reg_lambda: 30}
    # LambdaMART leads on large logs of clicks.
    shallow_ndcg:
      objective: {name: "rank:ndcg"}
      tree: {grow_policy: symmetric, max_depth: 4, max_leaves: 0, extra_trees: false, reg_lambda: 10}
      sampling: {colsample_bynode: 0.5}
    shallow_pairwise:
      objective: {name: "rank:pairwise"}
      tree: {grow_policy: symmetric, max_depth: 4, max_leaves: 0, extra_trees: false, reg_lambda: 100}
      sampling: {colsample_bynode: 0.5}
    # Deep trees pay where labels are exact, or documents recur.
    ndcg:
      objective: {name: "rank:ndcg"}
      tree: {max_depth: 8, extra_trees: false, reg_lambda: 10}
      sampling: {colsample_bynode: 0.5}
    random_ndcg:
      objective: {name: "rank:ndcg"}
      tree: {max_depth: 8, reg_lambda: 10}
      sampling: {colsample_bynode: 0.7}
