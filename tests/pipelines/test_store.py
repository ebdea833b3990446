import dataclasses
import errno
import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from stages.core.content import digest
from stages.core.errors import UserError
from stages.core.stage import Array
from stages.core.store import load_value, save_value, staged
from tests.pipelines.toy import Shape, Vector

PADDED = np.dtype([("flag", "u1"), ("value", "f4")], align=True)
STORED = Path(__file__).parent / "stored"


@dataclass(frozen=True)
class Everything:
    vectors: list[tuple[Vector, ...]]
    records: Array
    ids: np.ndarray
    by_feature: dict[int, tuple[str, ...]]
    either: Array | Shape
    worst: float
    absent: Shape | None = None


def everything(device):
    values = device.to_device(np.array([[1, np.nan], [-0.0, 4]], np.float32))
    return Everything(
        [(Vector(values, Shape(2, ("größe",)), "a.txt"),), ()],
        device.to_device(np.array([(1, 2.5), (0, -1)], PADDED)),
        np.array(["q1", "q22"]),
        {3: ("x", "y")},
        Shape(1),
        -math.inf,
    )


def test_a_value_comes_back_with_each_array_where_its_annotation_says(backend, cpu, tmp_path):
    save_value(everything(backend), tmp_path / "value", backend)
    loaded = load_value(tmp_path / "value", Everything, backend)
    vector = loaded.vectors[0][0]
    assert backend.is_array(vector.values)
    assert backend.to_host(loaded.records).tolist() == [(1, 2.5), (0, -1)]
    assert isinstance(loaded.ids, np.ndarray)
    assert (vector.shape, vector.origin) == (Shape(2, ("größe",)), "a.txt")
    assert (loaded.by_feature, loaded.either, loaded.worst) == (
        {3: ("x", "y")},
        Shape(1),
        -math.inf,
    )
    assert digest(loaded, backend) == digest(everything(cpu))


def test_version_1_stays_readable_with_the_same_digest(cpu):
    assert digest(load_value(STORED / "value_v1", Everything)) == digest(everything(cpu))


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "0.npy").unlink(),
        lambda folder: (folder / "0.npy").write_bytes(b""),
        lambda folder: np.save(folder / "0.npy", np.zeros((2, 2), np.float32)),
        lambda folder: (folder / "value.json").write_text("{"),
        lambda folder: (folder / "value.json").write_text('{"version": 2}'),
    ],
)
def test_damage_is_noticed(damage, cpu, tmp_path):
    save_value(everything(cpu), tmp_path / "value")
    damage(tmp_path / "value")
    with pytest.raises(UserError, match="Cannot read the value stored in"):
        load_value(tmp_path / "value", Everything)


def test_only_the_expected_class_is_built(tmp_path):
    save_value(Shape(1), tmp_path / "value")
    with pytest.raises(UserError, match="holds Shape, not Vector"):
        load_value(tmp_path / "value", Vector)


def test_a_failed_write_leaves_what_was_there(tmp_path):
    def write_half():
        with staged(tmp_path / "file") as draft:
            draft.write_text("ne")
            raise OSError("disk full")

    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="disk full"):
        write_half()
    with pytest.raises(UserError, match="type object"):
        save_value([np.zeros(2), object()], tmp_path / "value")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "old"}


def test_a_digest_ignores_padding_nan_bits_layout_and_uncompared_fields():
    records = [np.full(16, junk, np.uint8).view(PADDED) for junk in (0, 7)]
    for array in records:
        array["flag"], array["value"] = 1, 2
    assert records[0].tobytes() != records[1].tobytes()
    assert digest(records[0]) == digest(records[1])
    assert digest(np.uint32([0x7FFFFFFF]).view("f4")) == digest(np.float32([np.nan]))
    grid = np.arange(6).reshape(2, 3)
    assert digest(np.asfortranarray(grid)) == digest(grid)
    vector = Vector(grid, Shape(np.int64(2)), "here")
    assert digest(vector) == digest(dataclasses.replace(vector, shape=Shape(2), origin="moved"))


def test_a_digest_tells_near_values_apart():
    zeros = np.zeros(4, np.float32)
    values = [zeros, -zeros, zeros.view("i4"), zeros.reshape(2, 2), zeros[:0], [zeros], (zeros,)]
    values += [0, 0.0, "0", False, None, {"a": 0}, Shape(0)]
    assert len({digest(value) for value in values}) == len(values)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_an_array_that_meets_a_full_disk_says_so(tmp_path, monkeypatch):
    def full(draft, *_, **__):
        if draft != tmp_path:
            os.mkdir(draft)
            (draft / "0.npy").symlink_to("/dev/full")

    monkeypatch.setattr(Path, "mkdir", full)
    with pytest.raises(OSError, match="No space") as caught:
        save_value(np.zeros(100_000), tmp_path / "value")
    assert caught.value.errno == errno.ENOSPC
