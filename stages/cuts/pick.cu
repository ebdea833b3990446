// Picks each feature's landmarks (see rule.py) from its sorted entries and its weight of zeros.
//
// A block takes a feature. First each thread lists the distinct values that begin in its slice,
// until the block has seen too many. If it has, each thread finds a landmark by its weight instead.
// `running` is the weight through each entry of the group, or null when every weight is 1.
#include "stages/cuts/entry.cuh"

struct Sorted {
  const ENTRY* entries;
  const i64* running;
  i64 begin, end, zero_weight;
  int row_bits;
};

HELPER int key_at(const Sorted& list, i64 place) { return key_of_entry(list.entries[place], list.row_bits); }

HELPER i64 first_above(const Sorted& list, int key, i64 low, i64 high) {
  while (low < high) {
    i64 middle = (low + high) / 2;
    if (key_at(list, middle) > key) high = middle;
    else low = middle + 1;
  }
  return low;
}

HELPER i64 weight_before(const Sorted& list, i64 place) {
  if (!list.running) return place - list.begin;
  return (place ? list.running[place - 1] : 0) - (list.begin ? list.running[list.begin - 1] : 0);
}

HELPER i64 weight_through(const Sorted& list, int key) {
  i64 place = first_above(list, key, list.begin, list.end);
  return weight_before(list, place) + (key >= 0 ? list.zero_weight : 0);
}

// The first value through which the weight exceeds `weight`.
HELPER int key_past(const Sorted& list, i64 weight, i64 negative_weight) {
  if (weight >= negative_weight) {
    weight -= list.zero_weight;
    if (weight < negative_weight) return 0;
  }
  if (!list.running) return key_at(list, list.begin + weight);
  i64 low = list.begin, high = list.end - 1;
  while (low < high) {
    i64 middle = (low + high) / 2;
    if (weight_before(list, middle + 1) > weight) high = middle;
    else low = middle + 1;
  }
  return key_at(list, low);
}

KERNEL pick_landmarks(const ENTRY* entries, const i64* running, const i64* starts,
                      const i64* zero_weights, i64 width, int row_bits, int bins, int* landmarks) {
  __shared__ int distinct;
  i64 feature = blockIdx.x;
  Sorted list = {entries, running, starts[feature] - starts[0], starts[feature + 1] - starts[0],
                 zero_weights[feature], row_bits};
  int* own = landmarks + feature * (bins + 1);
  if (threadIdx.x == 0) {
    distinct = list.zero_weight != 0;
    if (list.zero_weight) own[0] = 0;
  }
  __syncthreads();

  i64 length = list.end - list.begin;
  i64 place = list.begin + length * threadIdx.x / blockDim.x;
  i64 stop = list.begin + length * (threadIdx.x + 1) / blockDim.x;
  if (place > list.begin) place = first_above(list, key_at(list, place - 1), place, stop);
  while (place < stop) {
    int slot = atomicAdd(&distinct, 1);
    if (slot > bins) break;
    int key = key_at(list, place);
    own[slot] = key;
    place = first_above(list, key, place + 1, stop);
  }
  __syncthreads();
  if (distinct <= bins + 1) return;

  i64 negative_weight = weight_through(list, -1);
  i64 total = weight_before(list, list.end) + list.zero_weight;
  int least = key_past(list, 0, negative_weight);
  int greatest = key_past(list, total - 1, negative_weight);
  i64 first = weight_through(list, least);
  i64 span = weight_through(list, greatest - 1) - first;
  for (int j = threadIdx.x; j <= bins; j += blockDim.x) {
    i64 weight = first + j * (span / bins) + j * (span % bins) / bins;
    own[j] = j == 0 ? least : key_past(list, weight, negative_weight);
  }
}
