// Gradients of squared error and the logistic loss. Threads stride over rows.
// `pairs` holds a gradient and a hessian for each row; `weights` may be null.
#include "stages/objective/float32.cuh"

HELPER float2 weighted(float gradient, float hessian, float weight) {
  return make_float2(flushed(gradient * weight), flushed(hessian * weight));
}

KERNEL squared_error(float2* __restrict__ pairs, const float* __restrict__ margins,
                     const float* __restrict__ labels, const float* __restrict__ weights, i64 rows) {
  FOR_EACH(row, rows) {
    float weight = weights ? flushed(weights[row]) : 1.0f;
    pairs[row] = weighted(flushed(margins[row]) - flushed(labels[row]), 1.0f, weight);
  }
}

KERNEL logistic(float2* __restrict__ pairs, const float* __restrict__ margins,
                const float* __restrict__ labels, const float* __restrict__ weights, i64 rows,
                float positive_weight) {
  FOR_EACH(row, rows) {
    float margin = flushed(margins[row]), label = flushed(labels[row]);
    float weight = weights ? flushed(weights[row]) : 1.0f;
    if (label == 1.0f) weight = flushed(weight * flushed(positive_weight));
    float odds = decay(margin);
    float likely = reciprocal(1.0f + odds), unlikely = odds * likely;
    float hessian = likely * unlikely;
    pairs[row] = weighted((margin < 0.0f ? unlikely : likely) - label,
                          hessian > 1e-16f ? hessian : 1e-16f, weight);
  }
}
