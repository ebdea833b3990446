// Gradients of absolute and quantile error. Threads stride over rows.
#include "stages/core/backend/numeric.cuh"
#include "stages/objective/float32.cuh"

// The loss has one slope for margins below the label, one at it, and one above it.
KERNEL take_slopes(float2* __restrict__ pairs, const float* __restrict__ margins,
                   const float* __restrict__ labels, const float* __restrict__ weights, i64 rows,
                   float below, float at, float above) {
  FOR_EACH(row, rows) {
    float margin = flushed(margins[row]), label = flushed(labels[row]);
    float weight = weights ? flushed(weights[row]) : 1.0f;
    float slope = margin < label ? below : margin == label ? at : above;
    pairs[row] = make_float2(flushed(flushed(slope) * weight), weight);
  }
}
