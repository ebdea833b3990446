// Grows the best-first tree a level at a time.
//
// Best-first growth splits the leaf with the largest gain, then the lowest id. Finding a node's
// children never reorders the splits already known, so `order` can hold the first max_leaves - 1 of
// them, and each level is merged into it. A split that falls off the end was made in vain, and is
// pruned when the tree is done. The first two kernels are one block each.
#include "stages/growth/state.cuh"
#include "stages/core/node.cuh"

constexpr int NEVER = 0x7fffffff;

// Larger goes first. Children get their ids on their parent's turn, left before right.
HELPER u64 precedence(const NodeState* states, int id) {
  int parent = states[id].parent;
  return split_key(key_gain(states[id].best), parent < 0 ? 0 : 2 * states[parent].turn + (id + 1) % 2);
}

// `order[0]` is the count. `keys` and `gaps` are scratch, max_leaves and then one for each slot.
KERNEL_OF(1024, 1)
merge_turns(const Rules* rules, const Level* level, NodeState* states, int* order, u64* keys, int* gaps) {
  const int first = level->first, nodes = level->nodes, most = rules->max_leaves - 1;
  if (!nodes) return;
  const int known = first ? order[0] : 0;
  u64* new_keys = keys + rules->max_leaves;
  int* new_gaps = gaps + rules->max_leaves;
  for (int turn = threadIdx.x; turn < known; turn += blockDim.x) {
    gaps[turn] = order[1 + turn];
    keys[turn] = precedence(states, gaps[turn]);
  }
  __syncthreads();

  // A new split goes before the first known one that follows its parent and that it beats.
  int found = 0;
  for (int slot = threadIdx.x; slot < nodes; slot += blockDim.x) {
    const NodeState& state = states[first + slot];
    u64 key = precedence(states, first + slot);
    int gap = NEVER;
    if (state.best && key_gain(state.best) >= rules->min_split_loss) {
      gap = state.parent < 0 ? 0 : states[state.parent].turn + 1;
      while (gap < known && keys[gap] > key) ++gap;
      ++found;
    }
    new_keys[slot] = key;
    new_gaps[slot] = gap;
  }
  int total;
  block_prefix(found, total);

  for (int item = threadIdx.x; item < known + nodes; item += blockDim.x) {
    bool is_new = item >= known;
    int id = is_new ? first + item - known : gaps[item];
    int gap = is_new ? new_gaps[item - known] : item, turn = gap;
    u64 key = is_new ? new_keys[item - known] : 0;
    if (gap != NEVER)
      for (int slot = 0; slot < nodes; ++slot)
        turn += new_gaps[slot] < gap || (new_gaps[slot] == gap && new_keys[slot] > key);
    states[id].turn = turn < most ? turn : NEVER;
    if (turn < most) order[1 + turn] = id;
  }
  if (threadIdx.x == 0) order[0] = min(known + total, most);
}

// Copies the nodes that stay under their best-first ids, and maps each node to the one that stays.
KERNEL_OF(1024, 1)
prune_tree(const Rules* rules, const int* order, const NodeState* states, const Node* grown, int* size,
           Node* nodes, int* new_ids) {
  const int count = *size, most = rules->max_leaves - 1;
  __syncthreads();
  if (threadIdx.x == 0) {
    new_ids[0] = 0;
    if (count) *size = 2 * order[0] + 1;
  }
  for (int id = threadIdx.x; id < count; id += blockDim.x) {
    int kept = id;
    while (kept && states[states[kept].parent].turn >= most) kept = states[kept].parent;
    int new_id = kept ? 2 * states[states[kept].parent].turn + 1 + (kept + 1) % 2 : 0;
    if (id) new_ids[id] = new_id;
    if (kept != id) continue;
    Node node = grown[id];
    if (node.left >= 0 && states[id].turn < most) node.left = 2 * states[id].turn + 1;
    else node = {-1, -1, 0.0f, node.value, 0.0f, node.cover, 0, 0, 0};
    nodes[new_id] = node;
  }
}

KERNEL renumber_rows(const int* __restrict__ new_ids, i64 rows, NODE_ID* row_nodes) {
  FOR_EACH(row, rows) row_nodes[row] = new_ids[row_nodes[row] & (IDLE - 1)] | (row_nodes[row] & IDLE);
}
