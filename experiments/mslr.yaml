# One downloaded fold of MSLR or LETOR: +experiment=mslr data.dir=MSLR-WEB10K/Fold1
defaults:
  - ltr_ndcg
  - _self_

data:
  dir: ???
  train: ${data.dir}/train.txt
  valid: ${data.dir}/vali.txt
  test: ${data.dir}/test.txt
