# LambdaMART for NDCG. Without data.train it ranks the embedded handwritten digits.
objective:
  name: rank:ndcg
tree:
  max_depth: 6
  learning_rate: 0.1
rounds: 100
metrics: [ndcg@10, ndcg@1, ndcg@5]
early_stopping_rounds: 20 # has no effect without validation data
