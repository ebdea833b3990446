"""Objectives that learn the order of a query's rows.

`pairs` has the LambdaMART objectives, and `lambdas` faster kernels for their commonest case.
`yetirank` and `listwise` have the others.
"""
