# What pipeline=tune varies: a list gives choices, low and high a range, and null keeps the
# starting value. Objectives that do another job than the starting one are left out.
tune:
  space:
    objective:
      name: ["rank:yetirank", "rank:query_rmse", "rank:xendcg", "rank:ndcg"]
    tree:
      grow_policy: [depthwise, symmetric]
      extra_trees: [true, false]
      learning_rate: {low: 0.04, high: 0.2, log: true}
      max_depth: {low: 3, high: 9}
      min_child_weight: {low: 0.01, high: 30.0, log: true}
      reg_lambda: {low: 0.1, high: 1000.0, log: true}
    sampling:
      subsample: {low: 0.5, high: 1.0}
      colsample_bynode: {low: 0.2, high: 1.0}
    target_statistics:
      enabled: [true, false]
    # Only where tune.lists allows it, since such a model needs its whole list to score a row.
    relative:
      enabled: [true, false]
  # Settings that are often good, so that a short search is not left to chance.
  first:
    - objective: {name: "rank:yetirank"}
      tree: &tree
        grow_policy: depthwise
        extra_trees: true
        learning_rate: 0.1
        max_depth: 6
        min_child_weight: 1.0
        reg_lambda: 300.0
      sampling: &sampling {subsample: 1.0, colsample_bynode: 0.3}
      target_statistics: &statistics {enabled: true}
      relative: &relative {enabled: true}
    - objective: {name: "rank:query_rmse"}
      tree: {<<: *tree, learning_rate: 0.05, max_depth: 4}
      sampling: *sampling
      target_statistics: *statistics
      relative: *relative
    - objective: {name: "rank:ndcg"}
      tree: {<<: *tree, min_child_weight: 0.1, reg_lambda: 50.0}
      sampling: {subsample: 1.0, colsample_bynode: 1.0}
      target_statistics: *statistics
      relative: *relative
