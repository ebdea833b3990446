"""Runs every golden case briefly on the GPU, for compute-sanitizer to watch.

`python -m tests.golden.sanitize PART PARTS` runs a share of them.
"""

import sys
from dataclasses import replace

from stages.backend import open_backend
from stages.predict import predict
from stages.training import train
from tests.golden.cases import CASES, dataset, settings_of

if __name__ == "__main__":
    part, parts = map(int, sys.argv[1:] or (0, 1))
    gpu = open_backend("cuda")
    # Without the pool each array is its own allocation, so an overrun cannot land in a neighbour.
    gpu.xp.cuda.set_allocator(None)
    # The race checker's time grows with the blocks launched.
    gpu.multiprocessors = 4
    for name, case in list(CASES.items())[part::parts]:
        depth = {"max_depth": 4, "max_leaves": min(case.tree.get("max_leaves", 0), 9)}
        rows = min(case.rows, max(1500, 2 * case.query_size))
        case = replace(case, rounds=2, rows=rows, tree=case.tree | depth)
        data = dataset(case, gpu)
        predict(train(data, settings_of(case), gpu, valid=data, eager=True).model, data, gpu)
        gpu.synchronize()
        print("ran", name, flush=True)
