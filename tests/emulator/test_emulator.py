import numpy as np
import pytest

from stages.core.backend import Grid
from stages.core.backend.source import ROOT
from tests.emulator import emulated_backend
from tests.emulator.backend import POISON, EmulatedLaunch, KernelError
from tests.emulator.compiler import kernel_library

SOURCE = (
    (ROOT / "stages/core/backend/common.cuh").read_text()
    + """
KERNEL prefix(i64* out) {
  i64 total;
  out[thread_id()] = block_prefix((i64)threadIdx.x, total) + 1000000 * total;
}
KERNEL warp_operations(u32* out) {
  int lane = lane_id();
  if (lane >= 24) return;
  out += 6 * lane;
  out[0] = __ballot_sync(ALL_LANES, lane % 2);
  out[1] = __match_any_sync(ALL_LANES, lane / 8);
  out[2] = __shfl_down_sync(ALL_LANES, lane, 3, 8);
  out[3] = lane < 4 ? __reduce_add_sync(0xf, lane) : -__reduce_min_sync(0xfffff0, -lane);
  out[4] = __syncthreads_count(lane < 5);
  out[5] = __shfl_sync(ALL_LANES, lane, 9, 8);
}
KERNEL intrinsics(u32* out, float tiny) {
  out[0] = __byte_perm(0x33221100, 0x77665544, 0x0527);
  out[1] = __funnelshift_l(0x80000000, 1, 33);
  out[2] = __float2int_rn(2.5f);
  out[3] = __float2int_rd(1e20f);
  out[4] = __brev(6);
  out[5] = tiny > 0;
}
KERNEL unwritten(u8* out) {
  __shared__ u8 fixed[4];
  extern __shared__ __align__(16) u8 sized[];
  out[2 * blockIdx.x] = fixed[1], out[2 * blockIdx.x + 1] = sized[1];
  fixed[1] = sized[1] = 0;
}
KERNEL stuck(int* out) { if (threadIdx.x) __syncthreads(); else __syncwarp(); }
KERNEL spins(int* out) { while (!atomicAdd(out, 0)) {} }
KERNEL misaligned(int* out) { *(int4*)(out + 1) = make_int4(1, 2, 3, 4); }
KERNEL overruns(int* out) { extern __shared__ int words[]; words[threadIdx.x] = 0; }
KERNEL overindexes(int* out) { __shared__ int few[8]; *out = few[threadIdx.x]; }
"""
)


def launch(name, grid, *arguments):
    emulated_backend()
    EmulatedLaunch(kernel_library(SOURCE), name, grid, arguments, seconds=1)()


@pytest.mark.parametrize("threads", [32, 96, 1024])
def test_barriers_and_shuffles_make_a_prefix_sum(threads):
    out = np.zeros((2, threads), np.int64)
    launch("prefix", Grid(2, threads), out)
    ids = np.arange(threads)
    assert (out == ids.cumsum() - ids + 1000000 * ids.sum()).all()


def test_warp_operations_leave_out_exited_lanes():
    out = np.zeros((24, 6), np.uint32)
    launch("warp_operations", Grid(1, 32), out)
    assert out[1].tolist() == [0xAAAAAA, 0xFF, 4, 6, 5, 1]
    assert out[14].tolist() == [0xAAAAAA, 0xFF00, 14, 23, 5, 9]


def test_intrinsics_round_saturate_and_flush_as_a_gpu_does():
    out, tiny = np.ones(6, np.uint32), np.float32(1e-40)
    launch("intrinsics", Grid(1, 1), out, tiny)
    assert out.tolist() == [0x00552277, 3, 2, 2**31 - 1, 0x60000000, 0]
    assert tiny * np.float32(2) > 0


def test_unwritten_memory_is_poisoned():
    out = np.zeros(4, np.uint8)
    launch("unwritten", Grid(2, 1, shared_bytes=16), out)
    assert (out == POISON).all()
    assert (emulated_backend().empty(3, np.uint8) == POISON).all()


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("stuck", "deadlock"),
        ("spins", "out of time"),
        ("misaligned", "misaligned"),
        ("overruns", "past dynamic shared"),
        ("overindexes", "out of bounds"),
    ],
)
def test_a_fault_raises(kernel, message):
    with pytest.raises(KernelError, match=message):
        launch(kernel, Grid(1, 32, shared_bytes=64), np.zeros(8, np.int32))
