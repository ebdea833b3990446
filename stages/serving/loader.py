from stages.model.serving.loader import _load_pyfunc

__all__ = ["_load_pyfunc"]
