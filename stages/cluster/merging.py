"""The two ways in which workers merge their integer sums: through Dask, or by NCCL."""

from typing import Any

import numpy as np

from stages.core.backend import Backend
from stages.core.backend.peers import Peers
from stages.core.stage import Array, Step
from stages.core.workers import Operation, WorkerGroup


class DaskPeers(Peers):
    """Copies an array to the host, has the first worker merge it, and copies the result back."""

    capturable = False

    def __init__(self, group: WorkerGroup, backend: Backend) -> None:
        self.rank, self.count = group.rank, group.count
        self._group, self._backend = group, backend

    def merge(self, array: Array, operation: Operation) -> list[Step]:
        assert array.dtype.kind in "iu", "a float sum would depend on the number of workers"
        assert array.flags.c_contiguous

        def step() -> None:
            self._group.merged_bytes += array.nbytes
            self._merge(array, operation)

        return [step] if array.size else []

    def merged(self, array: np.ndarray, operation: Operation) -> np.ndarray:
        return self._group.reduce(array, operation)

    def _merge(self, array: Array, operation: Operation) -> None:
        self._backend.assign(array, self.merged(self._backend.to_host(array), operation))


class NcclPeers(DaskPeers):
    """Enqueues an all-reduce among the kernels. Every worker must have a GPU of its own.

    It stays out of CUDA graphs, since NCCL cannot abort a communicator that a graph holds.
    """

    def __init__(self, group: WorkerGroup, backend: Backend, nccl: Any) -> None:
        super().__init__(group, backend)
        name = group.gather(np.frombuffer(nccl.get_unique_id(), np.uint8))[0].tobytes()
        self._nccl, self._communicator = nccl, nccl.NcclCommunicator(group.count, name, group.rank)
        group.merging = "NCCL"
        group.on_leaving.append(self._communicator.abort)

    def _merge(self, array: Array, operation: Operation) -> None:
        self._communicator.allReduce(
            *(array.data.ptr, array.data.ptr, array.size),
            getattr(self._nccl, f"NCCL_{array.dtype.name.upper()}"),
            getattr(self._nccl, f"NCCL_{operation.upper()}"),
            self._backend.xp.cuda.get_current_stream().ptr,
        )
