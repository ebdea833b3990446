// Ranks each pair of siblings before their rows have been counted. One block strides over the pairs.
#include "stages/growth/state.cuh"

// The child with the smaller hessian sum gets rank 0 and the other 1, for plan_jobs to compare.
KERNEL_OF(1024, 1)
rank_siblings(const Level* level, const Bud* buds, int* ranks) {
  for (int pair = threadIdx.x; pair < level->nodes / 2; pair += blockDim.x) {
    const Bud* left = buds + level->first + 2 * pair;
    int right_is_lighter = left[1].hessian < left[0].hessian;
    ranks[2 * pair] = right_is_lighter;
    ranks[2 * pair + 1] = 1 - right_is_lighter;
  }
}
