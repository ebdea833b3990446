"""Opens a worker's back end: its share of the machine's cores, or one of its GPUs."""

import hashlib
import socket
from collections import Counter
from collections.abc import Sequence

import numpy as np

from stages.cluster.merging import DaskPeers, NcclPeers
from stages.core.backend import Backend, cuda_obstacle, open_backend
from stages.core.workers import WorkerGroup

_taken_gpu: list[int] = []
"""A process keeps to its first GPU, where its kernels are loaded."""


def usual_workers(backend: Backend) -> int:
    """How many workers to start on this machine, unless the config says."""
    return backend.xp.cuda.runtime.getDeviceCount() if backend.name == "cuda" else 2


def open_worker(team: WorkerGroup, device: str = "auto", threads: int | None = None) -> Backend:
    """`threads` is for each worker. Without it, a machine's workers divide its cores."""
    machine = _number(socket.gethostname())
    neighbours = int((team.gather(np.array([machine])) == machine).sum())
    has_own_gpus = _take_gpu(team, device != "cpu" and cuda_obstacle() is None)
    backend = open_backend(device, threads)
    if backend.name == "cpu" and threads is None:
        backend = open_backend(device, max(1, getattr(backend, "threads", 1) // neighbours))
    if has_own_gpus and team.allows_nccl:
        from cupy.cuda import nccl

        if team.gather(np.array([int(nccl.available)])).all():
            backend.peers = NcclPeers(team, backend, nccl)
            return backend
    if team.count > 1:
        backend.peers = DaskPeers(team, backend)
    return backend


def deal_gpus(visible: Sequence[Sequence[int]]) -> list[int | None]:
    """For each worker in turn, the first of the GPUs it sees that the fewest have taken."""
    load: Counter[int | None] = Counter()
    dealt = []
    for gpus in visible:
        dealt.append(min(gpus, key=load.__getitem__, default=None))
        load[dealt[-1]] += 1
    return dealt


def _take_gpu(group: WorkerGroup, has_gpu: bool) -> bool:
    """Makes one GPU this thread's, and says whether every worker has one to itself."""
    indices = {}
    if has_gpu:
        from cupy.cuda import Device, runtime

        indices = {
            _number(f"{socket.gethostname()} {Device(index).pci_bus_id}"): index
            for index in _taken_gpu or range(runtime.getDeviceCount())
        }
    own = np.zeros(1 + int(group.reduce(np.array([len(indices)]), "max")[0]), np.int64)
    own[: len(indices)] = list(indices)
    dealt = deal_gpus([[gpu for gpu in row if gpu] for row in group.gather(own).tolist()])
    if (gpu := dealt[group.rank]) is not None:
        _taken_gpu[:] = [indices[gpu]]
        Device(indices[gpu]).use()
    return None not in dealt and len(set(dealt)) == group.count


def _number(name: str) -> int:
    """Stands for `name` in an integer array."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
