# A grid, one process a job. Needs the `sweeps` extra. On a Slurm cluster that shares `home`, add
#   hydra/launcher=submitit_slurm hydra.launcher.partition=NAME hydra.launcher.gpus_per_node=1
defaults:
  - ltr_ndcg
  - override /hydra/launcher: submitit_local
  - _self_

hydra:
  mode: MULTIRUN
  launcher:
    timeout_min: 60
  sweeper:
    params:
      tree.max_depth: 4,6,8
