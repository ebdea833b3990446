from rankline.estimators.ranker import Ranker

__all__ = ["Ranker"]
