// Runs a grid on one host thread: blocks in turn, and each CUDA thread as a fibre.
//
// A warp runs as far as it can before the next one starts, and odd blocks take warps and lanes in
// reverse, so a missing barrier or a sum that depends on order tends to change the result.
#include "scheduler.h"

#include <link.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>
#include <xmmintrin.h>

#include <cstdio>
#include <cstring>

Axes threadIdx, blockIdx, blockDim, gridDim;

// Saves the System V callee-saved registers on this stack, and resumes the other stack.
extern "C" void switch_stack(void** save, void* resume);
asm(R"(
  .text
  .hidden switch_stack
  .type switch_stack, @function
switch_stack:
  .irp name, rbp, rbx, r12, r13, r14, r15
  pushq %\name
  .endr
  movq %rsp, (%rdi)
  movq %rsi, %rsp
  .irp name, r15, r14, r13, r12, rbx, rbp
  popq %\name
  .endr
  popq %rax
  jmp *%rax
)");

namespace emulator {

constexpr int LANES = 32, MOST_THREADS = 1024, SAVED_REGISTERS = 6;
constexpr int STACK_BYTES = (128 << 10) + 320;  // the odd part spreads stacks over cache sets
constexpr int MOST_SHARED_BYTES = 256 << 10, GUARD_BYTES = 4096;
constexpr unsigned char POISON = 0xcd;
constexpr unsigned FLUSH_SUBNORMALS = 0x8040;

alignas(1024) unsigned char dynamic_shared[MOST_SHARED_BYTES + GUARD_BYTES];

namespace {

enum class State { ready, in_collective, at_barrier, exited };

struct Fibre {
  void* stack;
  State state;
  WarpOp op;
  unsigned mask;
  int source;
  Word value, result;
};

struct Span {
  char* start;
  size_t bytes;
};

alignas(64) char stacks[MOST_THREADS][STACK_BYTES];
Fibre fibres[MOST_THREADS];
void* scheduler_stack;
void (*current_kernel)(void**);
void** current_arguments;
char failure[256];

void fail(const char* what) {
  snprintf(failure, sizeof failure, "%s (block %u, thread %u)", what, blockIdx.x, threadIdx.x);
}

Word suspend(State state) {
  Fibre& self = fibres[threadIdx.x];
  self.state = state;
  switch_stack(&self.stack, scheduler_stack);
  return self.result;
}

void abandon(const char* what) {
  fail(what);
  suspend(State::exited);
}

void fibre_main() {
  current_kernel(current_arguments);
  suspend(State::exited);
}

void reset_fibres() {
  for (unsigned thread = 0; thread < MOST_THREADS; ++thread) {
    fibres[thread].state = thread < blockDim.x ? State::ready : State::exited;
    if (thread >= blockDim.x) continue;
    void** top = (void**)(stacks[thread] + STACK_BYTES);
    top[-1] = nullptr;
    top[-2] = (void*)fibre_main;
    fibres[thread].stack = top - 2 - SAVED_REGISTERS;
  }
}

#define FOR_LANES(lane, set) \
  for (unsigned rest = set, lane; rest && (lane = __builtin_ctz(rest), true); rest &= rest - 1)

Word reduce(const Fibre* warp, unsigned group, WarpOp op) {
  long long total = op == WarpOp::ballot ? 0 : warp[__builtin_ctz(group)].value;
  FOR_LANES(lane, op == WarpOp::ballot ? group : group & (group - 1)) {
    long long value = warp[lane].value;
    if (op == WarpOp::ballot) total |= value << lane;
    if (op == WarpOp::add) total += value;
    if (op == WarpOp::min && value < total) total = value;
    if (op == WarpOp::max && value > total) total = value;
    if (op == WarpOp::bit_and) total &= value;
    if (op == WarpOp::bit_or) total |= value;
    if (op == WarpOp::bit_xor) total ^= value;
  }
  return total;
}

void complete(Fibre* warp, unsigned group, WarpOp op) {
  Word total = op == WarpOp::shuffle || op == WarpOp::match ? 0 : reduce(warp, group, op);
  FOR_LANES(lane, group) {
    Fibre& fibre = warp[lane];
    fibre.state = State::ready;
    fibre.result = total;
    if (op == WarpOp::shuffle)
      fibre.result = group >> fibre.source & 1 ? warp[fibre.source].value : POISON * (~0ull / 255);
    if (op == WarpOp::match)
      FOR_LANES(other, group) fibre.result |= Word(warp[other].value == fibre.value) << other;
  }
}

// Whether any lane can go on.
bool complete_collectives(Fibre* warp) {
  unsigned alive = 0, waiting = 0;
  for (int lane = 0; lane < LANES; ++lane) {
    alive |= unsigned(warp[lane].state != State::exited) << lane;
    waiting |= unsigned(warp[lane].state == State::in_collective) << lane;
  }
  bool progressed = false;
  while (waiting) {
    const Fibre& first = warp[__builtin_ctz(waiting)];
    unsigned group = 0;
    FOR_LANES(lane, waiting)
      group |= unsigned(warp[lane].mask == first.mask && warp[lane].op == first.op) << lane;
    waiting &= ~group;
    if (group != (first.mask & alive)) continue;
    complete(warp, group, first.op);
    progressed = true;
  }
  return progressed;
}

int in_block_order(int index, int count) { return blockIdx.x % 2 ? count - 1 - index : index; }

void run_warp(int first_thread) {
  do {
    for (int turn = 0; turn < LANES && !*failure; ++turn) {
      int thread = first_thread + in_block_order(turn, LANES);
      if (fibres[thread].state != State::ready) continue;
      threadIdx.x = thread;
      switch_stack(&scheduler_stack, fibres[thread].stack);
    }
  } while (!*failure && complete_collectives(fibres + first_thread));
}

// Whether any thread can go on.
bool release_barrier() {
  int waiting = 0, votes = 0;
  for (unsigned thread = 0; thread < blockDim.x; ++thread) {
    if (fibres[thread].state == State::in_collective) {
      threadIdx.x = thread;
      fail("deadlock: a warp operation waits for lanes that wait elsewhere");
      return false;
    }
    if (fibres[thread].state == State::at_barrier) ++waiting, votes += fibres[thread].value;
  }
  for (unsigned thread = 0; thread < blockDim.x; ++thread)
    if (fibres[thread].state == State::at_barrier)
      fibres[thread].state = State::ready, fibres[thread].result = votes;
  return waiting > 0;
}

void run_block(Span static_shared, int shared_bytes) {
  memset(static_shared.start, POISON, static_shared.bytes);
  memset(dynamic_shared, POISON, shared_bytes + GUARD_BYTES);
  reset_fibres();
  int warps = (blockDim.x + LANES - 1) / LANES;
  do {
    for (int turn = 0; turn < warps; ++turn) run_warp(in_block_order(turn, warps) * LANES);
  } while (!*failure && release_barrier());
  for (int byte = 0; byte < GUARD_BYTES && !*failure; ++byte)
    if (dynamic_shared[shared_bytes + byte] != POISON) fail("write past dynamic shared memory");
}

Span thread_storage_around(const char* address) {
  Span span{(char*)address, 0};
  auto visit = [](dl_phdr_info* library, size_t, void* data) {
    Span& span = *(Span*)data;
    char* start = (char*)library->dlpi_tls_data;
    for (int index = 0; start && index < library->dlpi_phnum; ++index) {
      const auto& segment = library->dlpi_phdr[index];
      if (segment.p_type == PT_TLS && size_t(span.start - start) < segment.p_memsz) {
        span = {start, segment.p_memsz};
        return 1;
      }
    }
    return 0;
  };
  dl_iterate_phdr(visit, &span);
  return span;
}

// Ends a thread that spins on memory, which no other fibre can change while it runs.
class Watchdog {
 public:
  explicit Watchdog(int seconds) {
    struct sigaction action = {};
    action.sa_flags = SA_NODEFER;
    action.sa_handler = [](int) {
      const char* what = "deadlock or endless loop: out of time";
      bool on_fibre = size_t((char*)&what - stacks[0]) < sizeof stacks;
      on_fibre ? abandon(what) : fail(what);
    };
    sigaction(SIGVTALRM, &action, &previous_);
    sigevent event = {};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGVTALRM;
    event._sigev_un._tid = gettid();
    timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer_);
    itimerspec after = {{0, 0}, {seconds, 0}};
    timer_settime(timer_, 0, &after, nullptr);
  }

  ~Watchdog() {
    timer_delete(timer_);
    sigaction(SIGVTALRM, &previous_, nullptr);
  }

 private:
  timer_t timer_;
  struct sigaction previous_;
};

}  // namespace

Word warp_collective(WarpOp op, unsigned mask, Word value, int source) {
  if (!(mask >> threadIdx.x % LANES & 1)) abandon("a lane is missing from its own mask");
  Fibre& self = fibres[threadIdx.x];
  self.op = op, self.mask = mask, self.value = value, self.source = source;
  return suspend(State::in_collective);
}

int block_barrier(bool vote) {
  fibres[threadIdx.x].value = vote;
  return suspend(State::at_barrier);
}

const char* launch(void (*kernel)(void**), void** arguments, const char* static_shared, int blocks,
                   int threads, int shared_bytes, int seconds) {
  current_kernel = kernel, current_arguments = arguments;
  gridDim = {unsigned(blocks), 1, 1}, blockDim = {unsigned(threads), 1, 1};
  *failure = 0;
  Span storage = thread_storage_around(static_shared);
  Watchdog watchdog(seconds);
  // As CuPy's -ftz=true, except that float64 subnormals are flushed too.
  unsigned float_mode = _mm_getcsr();
  _mm_setcsr(float_mode | FLUSH_SUBNORMALS);
  for (blockIdx.x = 0; blockIdx.x < gridDim.x && !*failure; ++blockIdx.x)
    run_block(storage, shared_bytes);
  _mm_setcsr(float_mode);
  return *failure ? failure : nullptr;
}

// Called by the checks that -fsanitize=alignment,bounds puts in a kernel.
extern "C" void __ubsan_handle_type_mismatch_v1(void*, void*) { abandon("misaligned address"); }
extern "C" void __ubsan_handle_out_of_bounds(void*, void*) { abandon("array index out of bounds"); }

}  // namespace emulator
