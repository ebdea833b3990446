// Tabulates each split's factors and credits, so that a tour never divides: a block to a tour, and
// a thread to each split and point. See tour.cuh.
#include "stages/core/backend/numeric.cuh"
#include "stages/model/explain/tour.cuh"

struct Edge {
  double factor, credit;
};

// What changes in the feature's f, and in its (o - z) / f, from above the split to below it.
HELPER Edge edge(double before, double share, double t, int state, int side) {
  if (state == ASTRAY) return {share, 0.0};
  double z = before * share;
  double above = before * (1.0 - t) + t, credit_above = (1.0 - before) / above;
  if (state != side) return {z * (1.0 - t) / above, -1.0 / (1.0 - t) - credit_above};
  double below = z * (1.0 - t) + t;
  return {below / above, (1.0 - z) / below - credit_above};
}

// `rule` is (points, 2): each point on [0, 1], and its weight.
KERNEL fill_weights(float* weights, const Tour* tours, int count, const Split* splits,
                    const double* rule) {
  for (int index = blockIdx.x; index < count; index += gridDim.x) {
    Tour tour = tours[index];
    for (i64 item = threadIdx.x; item < tour.splits * POINTS; item += blockDim.x) {
      Split split = splits[tour.first_split + item / POINTS];
      const double* point = rule + 2 * (tour.first_point + item % POINTS);
      float* own = weights + (tour.first_weight + item / POINTS) * PARTS * STATES * POINTS;
      for (int state = 0; state < STATES; ++state) {
        Edge left = edge(split.before, split.left_share, point[0], state, 0);
        Edge right = edge(split.before, split.right_share, point[0], state, 1);
        left = {left.factor * split.left_value, left.credit * point[1]};
        right = {right.factor * split.right_value, right.credit * point[1]};
        double parts[PARTS] = {left.factor, left.credit, right.factor, right.credit};
        if (!split.right_is_leaf) {
          parts[CREDIT] = right.credit, parts[OTHER_CREDIT] = left.credit;
          if (split.left_is_leaf) parts[FACTOR] = right.factor, parts[OTHER_FACTOR] = left.factor;
        } else if (split.left_is_leaf) {
          parts[FACTOR] = left.factor + right.factor;
          parts[CREDIT] = left.factor * left.credit + right.factor * right.credit;
        }
        for (int part = 0; part < PARTS; ++part)
          own[(part * STATES + state) * POINTS + item % POINTS] = to_float(parts[part]);
      }
    }
  }
}
