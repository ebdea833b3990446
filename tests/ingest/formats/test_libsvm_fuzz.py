"""Damaged LETOR text is read exactly as a plain parser reads it, or both refuse it."""

import os
import random
import re

import numpy as np
from numpy.testing import assert_array_equal

from stages.core.errors import UserError

CASES = int(os.environ.get("RANKLINE_FUZZ_CASES", 600))
SEED = "2 qid:7 1:0.5 2:-3e-2 4:12 # d1\n0 qid:a 1:.25 3:+4.E1\n\n1 qid:7 2:2 3:nan 4:3#docid = x\n"
PIECES = [*"0123456789::  \t\n#.-+eEqx,é", "qid:", "nan", "inf", "1e39", "9" * 25, "0" * 25]


def plain_number(word):
    if "_" in word or abs(value := float(word)) > 3.4028234e38:
        raise ValueError
    return value


def plain_parse(text):
    """Each row's label, query id and {index: value}."""
    rows = []
    for line in text.split("\n"):
        if not (words := line.partition("#")[0].split()):
            continue
        label, query, *pairs = words
        pairs = [re.fullmatch(r"(\d{1,18}):(.+)", pair) for pair in pairs]
        if not (re.fullmatch("qid:.+", query) and all(pairs)) or np.isnan(plain_number(label)):
            raise ValueError
        entries = {int(pair[1]): plain_number(pair[2]) for pair in pairs}
        if len(entries) < len(pairs) or max(entries, default=0) > 2_000_000:
            raise ValueError
        rows.append((float(label), query[4:], entries))
    return rows


def test_mutated_text(train):
    rng, accepted = random.Random(0), 0
    for _ in range(CASES):
        text = SEED
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(["", *PIECES]) + text[at + rng.randint(0, 2) :]
        text += "\n"
        try:
            rows = plain_parse(text)
        except ValueError:
            rows = None
        try:
            data = train(text, "a.svm", rules=None, index_base=0, batch_rows=rng.choice([1, 99]))
        except UserError:
            assert rows is None, text
            continue
        if data.targets.queries is None:
            continue
        assert rows is not None, text
        accepted += 1
        order = data.targets.input_rows
        rows = rows if order is None else [rows[row] for row in order]
        expected = np.zeros(data.features.shape, np.float32)
        for row, (_, _, entries) in enumerate(rows):
            expected[row, list(entries)] = list(entries.values())
        queries = data.targets.queries
        ids = np.repeat(queries.ids, np.diff(queries.starts)).astype(str).tolist()
        assert_array_equal(data.features, expected, text)
        assert_array_equal(data.targets.labels, np.float32([row[0] for row in rows]), text)
        assert ids == [row[1] for row in rows], text
    assert CASES / 10 < accepted < CASES * 0.9
