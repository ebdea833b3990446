"""Small stages that exercise the engine without trees: a vector that grows round by round."""

import json
import os
import signal
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from stages.core.errors import UserError
from stages.core.rng import Streams
from stages.core.stage import Array, Bound, Clock, Device, RunFolder, Tap, effect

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
    backend = {"factory": "stages.core.backend.open_backend", "params": ["device"]}
    return {
        "pipeline": {"name": "toy", "backend": backend, "nodes": nodes, "report": report},
        "device": "cpu",
        "rounds": 5,
        "home": str(home),
        "tracking": {"enabled": False},
        **settings,
    }


@dataclass(frozen=True)
class FileParams:
    path: str
    grows: bool = False

    def input_files(self):
        return [Path(self.path)]


@dataclass(frozen=True)
class PauseParams:
    round: int = 3
    flag: str = ""


@dataclass(frozen=True)
class RunParams:
    run: RunFolder


@dataclass(frozen=True)
class Lazy:
    name: str

    def content_digest(self):
        return self.name


def read(params: FileParams, device: Device) -> Vector:
    values = np.loadtxt(params.path, np.float32, ndmin=1)
    if params.grows:
        with open(params.path, "a") as file:
            file.write(" 1")
    return Vector(device.to_device(values), Shape(len(values)), origin=params.path)


def origin(vector: Vector) -> str:
    return vector.origin


def lazy() -> Lazy:
    return Lazy("rows")


def name_of(value: Lazy) -> str:
    return value.name


def awkward() -> dict[str, Any]:
    return {
        "scalar": np.float32(0.1),
        "texts": np.array(["a", "bb"], object),
        "records": np.ones(2, np.dtype([("a", "u1"), ("b", "f8")], align=True)),
        "empty": np.zeros((0, 3)),
        "point": np.array(2),
        "transposed": np.arange(6).reshape(2, 3).T,
    }


def undeclared() -> Any:
    return Shape(1)


def shape_in(params: RunParams) -> int:
    return json.loads((params.run / "shape.json").read_text())


@effect
def announce(vector: Vector) -> str:
    CALLS.append("announce")
    return "done"


def spell(text: str, device: Device) -> Vector:
    return Vector(device.to_device(np.ones(len(text), np.float32)), Shape(len(text)))


def pause(params: PauseParams, device: Device, clock: Clock) -> Bound[None]:
    """Waits in one round for as long as a file exists, and writes in it to say so."""

    def step():
        flag = Path(params.flag)
        if device.to_host(clock.round)[0] == params.round and flag.exists():
            flag.write_text("paused")
            while flag.exists():
                time.sleep(0.01)

    return Bound(None, [step], capturable=False)


def tally(device: Device) -> Bound[Tap[dict[str, float]]]:
    """Counts rounds in a buffer that only a checkpoint can bring back."""
    count = device.to_device(np.zeros(1, np.float32))

    def step():
        device.assign(count, device.to_host(count) + 1)

    tap = Tap((count,), lambda counts: {"count": float(counts[0])})
    return Bound(tap, [step], {"count": count}, capturable=False)


def with_nodes(home, **nodes):
    built = config(home)
    built["pipeline"]["nodes"] |= nodes
    return built


def pausing(home, flag, **settings):
    """Stops in round 200 of 300 while `flag` exists, with checkpoints behind it."""
    built = config(home, rounds=300, cache={"checkpoint_seconds": 0}, **settings)
    loop = built["pipeline"]["nodes"]["loop"]
    loop["body"] |= {"pause": stage("pause", {"round": 200, "flag": str(flag)})}
    loop["body"] |= {"tally": stage("tally")}
    loop["collect"] |= {"counts": "tally"}
    return built


@dataclass(frozen=True)
class Streamed:
    path: str

    def content_digest(self):
        return Path(self.path).read_text()


def stream(params: FileParams) -> Streamed:
    return Streamed(params.path)


def reread(value: Streamed) -> str:
    return Path(value.path).read_text()


def reread_each_round(value: Streamed) -> Bound[None]:
    return Bound(None, [lambda: reread(value)], capturable=False)
