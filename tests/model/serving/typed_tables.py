"""Random tables with a column of every type, and the requests that clients make of them."""

import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import polars as pl

import rankline

ROWS, LEVELS = 250, 4
CODES = ["flag", "size", "price", "ratio", "zip", "padded", "hash", "serial", "version", "uuid"]


def typed_table(seed):
    """Every column has a few values and some nulls, and the label follows them all."""
    rng = np.random.default_rng(seed)

    def some(most):
        return rng.choice(most, LEVELS, replace=False).tolist()

    start = datetime(2026, 3, 29, tzinfo=UTC) + timedelta(minutes=int(rng.integers(120)))
    zone = str(rng.choice(["Europe/Berlin", "Asia/Kolkata", "America/St_Johns"]))
    values = {
        "flag": pl.Series([True, False] * 2),
        "size": pl.Series([Decimal(n) for n in some(50)], dtype=pl.Decimal(38, 9)),
        "price": pl.Series([Decimal(n) / 4 for n in some(50)], dtype=pl.Decimal(10, 2)),
        "ratio": pl.Series([n / 10 ** int(rng.integers(1, 7)) for n in some(50)], dtype=pl.Float32),
        "zip": pl.Series([f"{n:05}" for n in some(9999)]),
        "padded": pl.Series(["1", "01", "001", "2"]),
        "hash": pl.Series([2**60 + 1 + 4096 * n for n in some(10**9)]),
        "serial": pl.Series([2**60 + n for n in some(20)]),
        "version": pl.Series(["1.1", "1.10", "2", "2.5"]),
        "uuid": pl.Series([str(UUID(bytes=rng.bytes(16))) for _ in range(LEVELS)]),
        "shop": pl.Series(["north", "süd", 'a, "b"', "x y"], dtype=pl.Categorical),
        "count": pl.Series(some(100), dtype=pl.UInt8),
        "score": pl.Series(rng.normal(size=LEVELS).round(6), dtype=pl.Float32),
        "epoch": pl.Series([1_790_000_000 + n for n in some(60)]),
        "day": pl.Series([date(2026, 1, 1) + timedelta(n) for n in some(99)]),
        "seen": pl.Series([start + timedelta(minutes=n) for n in some(4)]).dt.convert_time_zone(
            zone
        ),
        "age": pl.Series([timedelta(seconds=n - 9000) for n in some(10**6)]),
        "clock": pl.Series([time(n, 30) for n in some(24)]),
        "vector": pl.Series(rng.normal(size=(LEVELS, 2)).round(3).tolist()),
        "item": pl.Series([{"stock": n, "colour": f"c{n}"} for n in some(9)]),
    }
    columns, label = {}, np.zeros(ROWS)
    for name in rng.permutation(list(values)):
        level = rng.integers(LEVELS + 1, size=ROWS)
        columns[str(name)] = values[name].extend_constant(None, 1).gather(level)
        label += rng.permutation(LEVELS + 1)[level]
    return pl.DataFrame(columns).with_columns(label=label)


def flat(table):
    """For formats that have no lists, structs or durations."""
    return table.with_columns(
        pl.col("age").dt.to_string(),
        *(pl.col("vector").list.get(at).alias(f"vector.{at}") for at in range(2)),
        pl.col("item").name.prefix_fields("item."),
    ).drop("vector").unnest("item")  # fmt: skip


def as_pandas(table):
    """With Python's integers where a null would turn wide ones into floats that merge."""
    return table.to_pandas().assign(serial=np.array(table["serial"].to_list(), object))


def write(table, path):
    if path.name.endswith("pandas.csv"):
        as_pandas(flat(table).with_columns(table["age"])).to_csv(path, index=False)
    elif path.suffix == ".csv":
        flat(table).write_csv(path)
    else:
        writers = {".parquet": "write_parquet", ".arrow": "write_ipc", ".jsonl": "write_ndjson"}
        getattr(table, writers[path.suffix])(path)
    return str(path)


def run(home, settings):
    return rankline.run(
        None, {"device": "cpu", "tracking.enabled": False, "home": home, **settings}
    )


def trained(table, path):
    settings = {"objective.name": "reg:squarederror", "rounds": 15, "data.categorical": CODES}
    return run(path.parent, {"data.train": write(table, path), **settings})


def requests(table):
    """By name, a body and its content type."""
    frame = as_pandas(table.drop("label"))
    # The server makes floats of JSON's integers beside a null, so close wide ids go as text.
    quoted = table.drop("label").with_columns(pl.col("serial").cast(pl.String))
    exact = quoted.to_pandas().assign(hash=np.array(table["hash"].to_list(), object))
    options = {"date_format": "iso", "index": False}
    bodies = {
        "pandas' records": {"dataframe_records": exact.to_json(orient="records", **options)},
        "pandas' split": {"dataframe_split": exact.to_json(orient="split", **options)},
        "Polars' records": {"dataframe_records": quoted.write_json()},
    }
    bodies = {name: {k: json.loads(v) for k, v in body.items()} for name, body in bodies.items()}
    records = json.loads(table.drop("label").write_json())
    bodies["columns"] = {"inputs": {name: [row[name] for row in records] for name in frame}}
    return {
        **{name: (json.dumps(body), "application/json") for name, body in bodies.items()},
        "pandas' CSV": (frame.to_csv(index=False), "text/csv"),
        "Polars' CSV": (flat(table.drop("label")).write_csv(), "text/csv"),
    }
