from rankline.estimators.classifier import Classifier

__all__ = ["Classifier"]
