# @package _global_
# Trains on Dask's workers, each with its own range of whole queries. See docs/cluster.md.
pipeline:
  nodes:
    train: {stage: stages.cluster.survey_train, params: data}
    valid: {stage: stages.cluster.survey_valid, params: data}
    cuts: {stage: stages.cluster.merged_cuts}
  workers:
    backend: stages.cluster.open_worker
    count: stages.cluster.usual_workers
    obstacle: stages.cluster.obstacle
    deal: {train: stages.cluster.deal_train, valid: stages.cluster.deal_valid}
    keep: [pages, start, valid_start]
    merge: [cuts, boost]
    join: [train_scores, valid_scores]
