"""Small stages that exercise the engine without trees: a vector that grows round by round."""

import json
import os
import signal
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from pipelines.errors import UserError
from pipelines.rng import Streams
from pipelines.stage import Array, Bound, Clock, Device, Tap

CALLS = []


@dataclass(frozen=True)
class Shape:
    size: int
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Vector:
    values: Array
    shape: Shape
    origin: str = field(default="", compare=False)


@dataclass(frozen=True)
class SourceParams:
    size: int | None = 3
    scale: float = 1.0
    order: Literal["up", "down"] = "up"
    names: tuple[str, ...] = ("a",)
    fate: str | None = None

    def __post_init__(self):
        if self.size is not None and self.size < 1:
            raise ValueError("size must be at least 1")


@dataclass(frozen=True)
class LimitParams:
    limit: float | None = None


def source(params: SourceParams, device: Device, streams: Streams) -> Vector | None:
    CALLS.append("source")
    streams.key("source")
    if params.fate == "refuse":
        raise UserError("the source refuses")
    if params.fate == "interrupt":
        os.kill(os.getpid(), signal.SIGINT)
    if params.size is None:
        return None
    values = np.arange(params.size, dtype=np.float32) * np.float32(params.scale)
    return Vector(device.to_device(values), Shape(params.size, params.names))


def double(vector: Vector, device: Device) -> Vector:
    return Vector(device.to_device(device.to_host(vector.values) * 2), vector.shape)


def total(vector: Vector, device: Device, extra: Vector | None = None) -> float:
    return sum(float(device.to_host(v.values).sum()) for v in (vector, extra) if v is not None)


def size(shape: Shape) -> int:
    return shape.size


def unannotated(vector):
    return vector


def add_round(vector: Vector, device: Device, clock: Clock) -> Bound[Vector]:
    """Writes `vector + round` to a buffer of its own, so the engine must carry it."""
    output = device.to_device(np.zeros(vector.shape.size, np.float32))

    def step():
        round = np.float32(device.to_host(clock.round)[0])
        device.assign(output, device.to_host(vector.values) + round)

    return Bound(Vector(output, vector.shape), [step], capturable=False)


def watch(vector: Vector) -> Bound[Tap[dict[str, float]]]:
    return Bound(Tap((vector.values,), lambda values: {"sum@all": float(values.sum())}))


def past_limit(history: list[dict[str, float]], params: LimitParams) -> int | None:
    if params.limit is None:
        return None
    return next((i + 1 for i, seen in enumerate(history) if seen["sum@all"] > params.limit), None)


def last(history: list[dict[str, float]]) -> dict[str, float]:
    return history[-1]


def write_shape(shape: Shape, path: Path) -> None:
    path.write_text(json.dumps(shape.size))


def stage(name, params=None, **inputs):
    return {"stage": f"{__name__}.{name}", "inputs": inputs, "params": params}


def config(home="unused", **settings):
    """With the defaults, round r sums to 3 + 3 * (0 + 1 + ... + r)."""
    nodes = {
        "start": stage("source", "source"),
        "loop": {
            "repeat": "rounds",
            "carry": {"current": {"first": "start", "next": "grown"}},
            "body": {
                "seen": stage("watch", vector="grown"),
                "grown": stage("add_round", vector="current"),
            },
            "collect": {"sums": "seen"},
            "until": stage("past_limit", ["limit"], history="sums"),
        },
        "final": stage("last", history="loop.sums"),
        "start_total": stage("total", vector="start"),
    }
    report = {
        "summary": {
            "rounds": "len(loop.sums)",
            "data": {"toy": {"rows": "start.shape.size"}},
            "metrics": {"toy": "final"},
        },
        "files": {
            "start": {"value": "start"},
            "shape.json": {"value": "start.shape", "writer": f"{__name__}.write_shape"},
        },
        "curves": {"toy": "loop.sums"},
        "notes": {"empty": {"unless": ["start"], "say": "Nothing was read."}},
    }
    backend = {"factory": "stages.backend.open_backend", "params": ["device"]}
    return {
        "pipeline": {"name": "toy", "backend": backend, "nodes": nodes, "report": report},
        "device": "cpu",
        "rounds": 5,
        "home": str(home),
        "tracking": {"enabled": False},
        **settings,
    }
