# @package _global_
# Trains on Dask's workers, each with its own range of whole queries. See docs/cluster.md.
pipeline:
  nodes:
    train: {stage: stages.cluster.survey_train}
    valid: {stage: stages.cluster.survey_valid}
    memory: {inputs: {test: null}}
    paging: {stage: stages.cluster.agreed_paging, inputs: {data: train}, params: memory}
    cuts: {stage: stages.cluster.merged_cuts}
  workers:
    backend: stages.cluster.open_worker
    count: stages.cluster.usual_workers
    obstacle: stages.cluster.obstacle
    deal:
      train: stages.cluster.deal_train
      valid: stages.cluster.deal_valid
      encoded: stages.cluster.deal_train
      valid_encoded: stages.cluster.deal_valid
      lesson: stages.cluster.deal_targets
    keep: [memory, paging, pages, start, valid_start, held_back]
    merge: [cuts, boost, taught]
    join: [train_scores, valid_scores, member_scores, member_valid_scores]
