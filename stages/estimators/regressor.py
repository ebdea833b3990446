from rankline.estimators.regressor import Regressor

__all__ = ["Regressor"]
