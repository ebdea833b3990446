# The best ranker where a query's candidates are scored together: three models that see each
# feature beside its rivals' too. See docs/lists.md. The first has the settings at the top, and
# each of the others changes some of those.
data:
  categorical_ids: true
target_statistics:
  enabled: true
  within_queries: false
  folds: 5
  smoothing: 2
relative:
  enabled: true
  forms: [z, rank] # Vespa has no z; use [minmax, rank] there
  max_features: null # every feature gets them, which is slower on wide data and ranks better
metrics: [ndcg@10, ndcg@1, ndcg@5]
rounds: 2000
early_stopping_rounds: 300
stopping:
  min_rounds: 100
  holdout: 0.1 # of the training queries, where there is no validation data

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
    ndcg:
      objective: {name: "rank:ndcg"}
      tree: {grow_policy: symmetric, max_depth: 6, max_leaves: 0, extra_trees: false, reg_lambda: 10}
      sampling: {colsample_bynode: 0.5}
    pairwise:
      objective: {name: "rank:pairwise"}
      tree: {extra_trees: false, learning_rate: 0.05}
      sampling: {subsample: 0.7}
