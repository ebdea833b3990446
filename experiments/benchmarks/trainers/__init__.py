"""Rankline and its peers behind one interface. A library is imported only when it is opened."""

import importlib.util

from experiments.benchmarks.trainers.base import Setup, Trainer

_DEVICES = {
    "rankline": ("cpu", "cuda"),
    "xgboost": ("cpu", "cuda"),
    "falcata-fixedpoint": ("cuda",),
    "falcata-stochastic": ("cuda",),
    "lightgbm": ("cpu",),
}
TRAINERS = tuple(_DEVICES)


def installed_trainers(device: str) -> list[str]:
    return [
        name
        for name, devices in _DEVICES.items()
        if device in devices and (name == "rankline" or importlib.util.find_spec(_library(name)))
    ]


def open_trainer(name: str, setup: Setup) -> Trainer:
    if name == "rankline":
        from experiments.benchmarks.trainers.rankline import RanklineTrainer

        return RanklineTrainer(setup)
    if name == "xgboost":
        from experiments.benchmarks.trainers.xgboost import XgboostTrainer

        return XgboostTrainer(setup)
    from experiments.benchmarks.trainers.lightgbm import LightgbmTrainer

    return LightgbmTrainer(setup, _library(name), quant_mode=name.partition("-")[2])


def _library(name: str) -> str:
    return name.partition("-")[0]
