# One downloaded fold of MSLR or LETOR: +experiment=mslr data.dir=MSLR-WEB10K/Fold1
defaults:
  - ltr_ndcg
  - _self_

data:
  dir: ???
