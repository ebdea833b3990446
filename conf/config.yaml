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
  measure: stages.analysis.comparison.measure_of
  metrics: stages.analysis.comparison.metrics_of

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
      _target_: pipelines.sweeps.launch.SweepStart
  job:
    name: rankline
  help:
    template: |
      Trains, compares and exports gradient-boosted rankers. Settings are key=value words.

        rankline +experiment=ltr_ndcg
        rankline +experiment=ltr_ndcg data.train=train.txt data.valid=vali.txt data.test=test.txt
        rankline -m +experiment=ltr_ndcg tree.max_depth=4,6,8 seed=0,1,2
        rankline +experiment=ltr_ndcg pipeline=cv data.train=FILE cv.folds=5
        rankline +experiment=ltr_ndcg pipeline=tune data.train=FILE tune.trials=200
        rankline +experiment=ltr_ndcg pipeline=ablate data.train=FILE
        rankline pipeline=compare model=RUN baseline=RUN
        rankline +experiment=ltr_ndcg data.train=LOG data.split=split data.baseline=current_score
        rankline pipeline=predict model=RUN data.test=FILE output=scores.csv
        rankline pipeline=explain model=RUN data.test=FILE output=shap.parquet
        rankline pipeline=export model=RUN export.format=xgboost output=model.json
        rankline pipeline=import model=xgboost.json

      Other commands, each with its own --help:

        rankline replay RUN          compute a run again, and check that the results are the same
        rankline cache list|prune    show or shrink the cache
        rankline ui                  open the runs in MLflow's pages

      RUN is a run's id, the start of its id, or its folder. FILE is LibSVM or LETOR text, CSV,
      Parquet, Arrow, JSON Lines or npz. Without data.train, the embedded data is used.

      Common keys:

        data.label, data.query, data.doc, data.ignore   the columns that are not features
        data.valid_fraction, data.test_fraction         hold out queries of data.train
        objective.name, tree.*, sampling.*              XGBoost's names, such as tree.learning_rate
        rounds, early_stopping_rounds, metrics          such as metrics=[ndcg@10,ndcg@5]
        baseline, evaluation.segments, compare.require  what to beat, where, and the gate (exit 3)
        device, threads, seed                           device is auto, cpu or cuda
        export.format                                   xgboost, onnx, elasticsearch, opensearch,
                                                        solr or vespa_expression
        home, tracking.enabled, dry_run                 home holds runs, cache and MLflow's database

      Choices:

      $APP_CONFIG_GROUPS
      Add `--cfg job` to a command to print every key and its value, or `--hydra-help` for flags.
