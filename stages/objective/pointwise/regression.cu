// Gradients of the pseudo-Huber, Poisson and Tweedie losses. Threads stride over rows.
// `pairs` holds a gradient and a hessian for each row; `weights` may be null.
#include "stages/core/backend/numeric.cuh"

HELPER float2 weighted(double gradient, double hessian, const float* weights, i64 row) {
  double weight = weights ? to_float(weights[row]) : 1.0f;
  return make_float2(to_float(gradient * weight), to_float(hessian * weight));
}

// The loss's own curvature, which `newton` asks for, fades so fast that steps overshoot. Otherwise
// the hessian is that of the parabola that touches the loss and lies above it, so no step can.
KERNEL pseudo_huber(float2* __restrict__ pairs, const float* __restrict__ margins,
                    const float* __restrict__ labels, const float* __restrict__ weights, i64 rows, double slope,
                    double factor, bool newton) {
  FOR_EACH(row, rows) {
    double error = (double)to_float(margins[row]) - to_float(labels[row]), ratio = error / slope;
    double damping = 1.0 / sqrt(1.0 + ratio * ratio);
    double hessian = newton ? damping * damping * damping : damping;
    pairs[row] = weighted(error * damping * factor, hessian * factor, weights, row);
  }
}

// The hessian is that at the end of the longest step, so that a step cannot overshoot.
KERNEL poisson(float2* __restrict__ pairs, const float* __restrict__ margins, const float* __restrict__ labels,
               const float* __restrict__ weights, i64 rows, double longest_step) {
  double growth = portable_exp(longest_step);
  FOR_EACH(row, rows) {
    double mean = portable_exp(to_float(margins[row]));
    pairs[row] = weighted(mean - to_float(labels[row]), mean * growth, weights, row);
  }
}

KERNEL tweedie(float2* __restrict__ pairs, const float* __restrict__ margins, const float* __restrict__ labels,
               const float* __restrict__ weights, i64 rows, double power) {
  FOR_EACH(row, rows) {
    double margin = to_float(margins[row]);
    double up = to_float(labels[row]) * portable_exp((1.0 - power) * margin), down = portable_exp((2.0 - power) * margin);
    pairs[row] = weighted(down - up, (2.0 - power) * down + (power - 1.0) * up, weights, row);
  }
}
