# How a search runs the training graph, for the pipelines that choose by held-out queries.
nodes:
  chosen_by: {stage: stages.analysis.comparison.tuned}
  audit: {inputs: {chosen_by: chosen_by}}

search:
  # In a trial, these nodes give the fields of a split,
  instead: {train: train, valid: held_out}
  # these keep their values under the starting settings,
  once: [reading_rules, initial, paging]
  # and this is never read.
  without: [test]
  curve: boost.valid
  room: memory
