// Gradients of the softmax loss. Threads stride over rows; `pairs` and `margins` are [class][row].
#include "stages/objective/pointwise/softmax.cuh"

KERNEL softmax_gradients(float2* __restrict__ pairs, const float* __restrict__ margins,
                         const float* __restrict__ labels, const float* __restrict__ weights,
                         i64 classes, i64 rows) {
  FOR_EACH(row, rows) {
    Softmax all = softmax_of(margins, classes, rows, row);
    double weight = weights ? to_float(weights[row]) : 1.0;
    for (i64 own = 0; own < classes; ++own) {
      double chance = class_odds(margins[own * rows + row], all.peak) / all.total;
      double gradient = own == (i64)labels[row] ? chance - 1.0 : chance;
      double hessian = 2.0 * chance * (1.0 - chance);
      pairs[own * rows + row] =
          make_float2(to_float(gradient * weight), to_float((hessian > 1e-16 ? hessian : 1e-16) * weight));
    }
  }
}
