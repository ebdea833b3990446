"""Copies runs to MLflow, which takes seconds to load and so works in a process of its own.

`tracker` is the job's side and `process` the pipe. The other modules run in the tracking process.
"""
