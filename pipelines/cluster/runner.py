"""The driver's runner. It keeps the cache and the checkpoints, and the workers do the row work."""

from collections.abc import Generator, Mapping
from typing import Any

from pipelines.cache.keys import Key
from pipelines.cache.rounds import Checkpoint
from pipelines.cluster.message import joined, unwrap, wrap
from pipelines.cluster.pool import WorkerLostError, WorkerPool
from pipelines.cluster.rounds import SharedRepeat
from pipelines.graph.nodes import Node, RepeatNode, StageNode
from pipelines.graph.repeat import Repeat
from pipelines.records.credentials import without_credentials
from pipelines.runner.placement import Placement
from pipelines.runner.runner import Runner
from stages.core.content import digest
from stages.core.errors import UserError
from stages.core.params import Config
from stages.core.rng import Streams


class ClusterRunner(Runner):
    """Starts its workers when a node first needs them, so a cached run starts none."""

    def __init__(self, placement: Placement, config: Config, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._placement, self._config = placement, without_credentials(config)
        self._shared = placement.merge + placement.join
        self._pool: WorkerPool | None = None
        self._delivered: set[str] = set()
        self._loop: SharedRepeat | None = None
        self._losses = 0

    def advance(self) -> Generator[str, None, None]:
        try:
            yield from super().advance()
        finally:
            self._close()
        if self._loop is not None and self._loop.rounds:
            each = self._loop.merged_bytes // self._loop.rounds
            self.facts["cluster"]["merged_bytes_per_round"] = each

    def _reads(self, name: str) -> set[str]:
        if name in self._placement.on_workers:
            return self._placement.needs(name, self._graph)
        return super()._reads(name)

    def _produce(self, name: str, needs_value: bool = False) -> None:
        if name in self._placement.keep:
            assert self._keys is not None
            self._identities[name] = self._keys.key(name, self._identities).name
            return
        while True:
            try:
                return super()._produce(name, needs_value)
            except WorkerLostError as loss:
                self._close()
                self._losses += 1
                if self._losses > (retries := self._placement.settings.retries):
                    kept = " The last checkpoint is kept." if self._caching else ""
                    raise UserError(
                        f"{loss} during {name}, and cluster.retries={retries} allows no further "
                        f"try.{kept} Check the workers' memory, and run the same command again."
                    ) from loss
                self._progress.say(f"{loss} during {name}. Trying again.")

    def _compute(
        self, name: str, node: Node, key: Key | None, checkpoint: Checkpoint | None
    ) -> None:
        if name in self._shared and self._pool is None:
            self._open()
        super()._compute(name, node, key, checkpoint)

    def _evaluate(
        self, name: str, node: StageNode, inputs: Mapping[str, Any], streams: Streams
    ) -> Any:
        if name not in self._shared:
            return super()._evaluate(name, node, inputs, streams)
        messages, purposes = zip(*self._supplied(inputs).call("compute", name), strict=True)
        for purpose in purposes[0]:
            streams.key(purpose)
        if name in self._placement.join:
            return unwrap(joined(messages), node.output, self._device)
        if len({digest(message) for message in messages}) > 1:
            raise UserError(
                f"{node.place}: {node.stage} cannot be distributed, since it gave each worker "
                "another value. Change it, or leave out cluster=dask."
            )
        return unwrap(messages[0], node.output, self._device)

    def _bind(
        self, name: str, node: RepeatNode, inputs: Mapping[str, Any], streams: Streams
    ) -> Repeat:
        if name not in self._shared:
            return super()._bind(name, node, inputs, streams)
        self._loop = SharedRepeat(name, node, self._supplied(inputs), self._device, streams)
        return self._loop

    def _supplied(self, inputs: Mapping[str, Any]) -> WorkerPool:
        """The workers, once they have each of the `inputs`, or their share of it."""
        pool = self._pool
        assert pool is not None
        for name in sorted(inputs.keys() - self._delivered):
            if name in self._placement.deal and inputs[name] is not None:
                shares = self._placement.deal[name](inputs[name], len(pool.addresses))
                pool.call_each("take_share", [(name, share) for share in shares])
            else:
                pool.call("take", name, wrap(inputs[name], self._device))
            self._delivered.add(name)
        return pool

    def _open(self) -> None:
        self._pool, self._delivered = (pool := WorkerPool()), set()
        settings = self._placement.settings
        pool.open(settings, self._placement.count(self._device), self._config)
        devices, merging = zip(*pool.call("begin"), strict=True)
        if settings.address is not None:
            self._compare_code(pool)
        self.facts["cluster"] = {
            "workers": len(devices),
            "devices": list(devices),
            "merging": merging[0],
            "losses": self._losses,
        }
        kinds = "; ".join(dict.fromkeys(devices))
        self._progress.say(f"Workers: {len(devices)} ({kinds}), merging through {merging[0]}.")

    def _compare_code(self, pool: WorkerPool) -> None:
        ours = self._placement.code(self._graph)
        for address, theirs in zip(pool.addresses, pool.call("code"), strict=True):
            if differing := ours.items() ^ theirs.items():
                raise UserError(
                    f"Worker {address} has another {min(differing)[0]} than this machine. Install "
                    "the same version of Rankline everywhere, and restart the workers."
                )

    def _close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.close()
