# Most keys are the fields of the stages' parameter classes, and take their defaults from there.
# `python -m pipelines.run --cfg job` prints them all.
defaults:
  - stage_defaults
  - pipeline: train
  - cluster: null
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

rounds: 100

sweep:
  higher_is_better: stages.evaluation.direction.higher_is_better

hydra:
  # The engine writes each run's folder under `home`, so Hydra makes none of its own.
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${home}/sweeps/hydra/${now:%Y-%m-%d_%H-%M-%S_%f}
    subdir: .
  callbacks:
    parent_run:
      _target_: pipelines.launch.SweepStart
  job:
    name: rankline
  help:
    template: |
      Trains and evaluates gradient-boosted rankers.

        rankline +experiment=ltr_ndcg
        rankline +experiment=ltr_ndcg data.train=train.txt data.test=test.txt tree.max_depth=8
        rankline -m +experiment=ltr_ndcg seed=0,1,2

      Choices:

      $APP_CONFIG_GROUPS
      Add `--cfg job` to a command to print every key and its value, or `--hydra-help` for flags.
