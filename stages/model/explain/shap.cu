// TreeSHAP for a batch of rows: a thread to a row, and a block to one tour of its rows.
//
// A warp follows one tour, so it never diverges, and its keys, (slots, rows), and sums, (outputs,
// slots, rows), are coalesced. Sums are fixed-point integers, so tours may finish in any order; a
// float that the GPU flushes as subnormal is far below their unit. Bounds: 2^14 levels, 2^27 slots.
#include "stages/model/explain/tour.cuh"
#include "stages/model/predict/decision.cuh"

// `used` gives each slot's feature.
KERNEL stage_keys(int* keys, i64 first_row, i64 rows, const float* values, const i64* starts,
                  const int* features, i64 width, bool absent_is_zero, const int* used, int slots) {
  Rows data = {values, starts, features, width, absent_is_zero};
  FOR_EACH(row, rows) {
    for (int slot = 0; slot < slots; ++slot)
      keys[slot * rows + row] = feature_key(data, first_row + row, used[slot]);
  }
}

HELPER float4 times(float4 a, float4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
HELPER float4 plus(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }

HELPER Visit load_visit(const Visit* address) {
  int4 words = __ldg((const int4*)address);
  return {words.x, words.y, words.z, (u16)words.w, (short)(words.w >> 16)};
}

// `parked` and `states` hold a thread's stack, a block's width apart.
HELPER void take_tour(const Tour& tour, i64* sums, const int* keys, i64 rows, const Visit* visits,
                      const float4* weights, const Node* nodes, const u32* categories,
                      float4* parked, int* states) {
  static_assert(POINTS == 4, "a float4 holds a value at each point");
  float4 current = {1.0f, 1.0f, 1.0f, 1.0f};
  Visit next = load_visit(visits);
  for (int step = 1, steps = (int)tour.visits; step <= steps; ++step) {
    Visit visit = next;
    next = load_visit(visits + min(step, steps - 1));
    int action = visit.code & ACTION, top = visit.level * blockDim.x, state;
    i64 cell = (visit.code >> SLOT_SHIFT) * rows;
    if (action == SWAP) {
      float4 waiting = parked[top];
      parked[top] = current;
      current = waiting;
      continue;
    }
    if (action == CLOSE) {
      state = states[top];
    } else {
      int key = __ldg(keys + cell);
      state = key == MISSING_KEY ? !(visit.code & DEFAULT_LEFT) : key >= visit.operand;
      if (visit.code & CATEGORICAL) state = goes_right(nodes[visit.operand], categories, key);
      if (visit.earlier >= 0 && states[(visit.earlier >> 1) * blockDim.x] != (visit.earlier & 1))
        state = ASTRAY;
    }
    const float4* own = weights + (i64)visit.split * PARTS * STATES + state;
    if (action == OPEN) {
      states[top] = state;
      parked[top] = times(current, __ldg(own + OTHER_FACTOR * STATES));
      current = times(current, __ldg(own + FACTOR * STATES));
      continue;
    }
    float4 credit = times(current, __ldg(own + CREDIT * STATES));
    if (action == TWIG) {
      current = times(current, __ldg(own + FACTOR * STATES));
    } else {
      float4 other = parked[top];
      credit = plus(credit, times(other, __ldg(own + OTHER_CREDIT * STATES)));
      current = plus(current, other);
    }
    if (state != ASTRAY) atomic_add(sums + cell, (i64)(credit.x + credit.y + credit.z + credit.w));
  }
}

// A block's stack is 5 * levels words a thread: in shared memory, or in `spill` if there is one.
KERNEL_OF(256, 4) add_credits(i64* sums, const int* keys, i64 rows, int slots, const Tour* tours,
                              int count, const Visit* visits, const float* weights,
                              const Node* nodes, const u32* categories, int levels, int* spill) {
  extern __shared__ float4 shared_stack[];
  i64 tasks = (rows + blockDim.x - 1) / blockDim.x * count, cells = (i64)levels * blockDim.x;
  // Blocks that run together share rows, which keeps their sums in the cache.
  for (i64 task = blockIdx.x; task < tasks; task += gridDim.x) {
    i64 row = task / count * blockDim.x + threadIdx.x;
    if (row >= rows) continue;
    Tour tour = tours[task % count];
    auto take = [&](float4* stack) {
      take_tour(tour, sums + tour.output * slots * rows + row, keys + row, rows,
                visits + tour.first_visit,
                (const float4*)weights + tour.first_weight * PARTS * STATES, nodes,
                categories + tour.first_word, stack + threadIdx.x,
                (int*)(stack + cells) + threadIdx.x);
    };
    if (spill) take((float4*)(spill + 5 * cells * blockIdx.x));
    else take(shared_stack);
  }
}

// Fills `rows` rows of `values`, (all rows, outputs, columns + 1), from `first_row`. A column whose
// slot is -1 is 0, and the last is the bias: `start`, (outputs, all rows), plus `expected`.
KERNEL write_values(float* values, i64 first_row, i64 rows, i64 all_rows, int outputs, int columns,
                    const int* column_slots, const i64* sums, int slots, double unit,
                    const float* start, const double* expected) {
  FOR_EACH_WARP(item, rows * outputs) {
    i64 row = item / outputs, output = item % outputs;
    float* own = values + (first_row * outputs + item) * (columns + 1);
    for (int column = lane_id(); column < columns; column += WARP) {
      int slot = column_slots[column];
      own[column] = slot < 0 ? 0.0f : to_float(sums[(output * slots + slot) * rows + row] * unit);
    }
    if (lane_id() == 0)
      own[columns] = to_float(start[output * all_rows + first_row + row] + expected[output]);
  }
}
