// Each row's loss, in float64. Threads stride over rows. `margins` is [output][row].
#include "stages/objective/pointwise/softmax.cuh"

constexpr int IDENTITY = 0, LOGISTIC = 1, LOG = 2;
constexpr double LEAST_MEAN = 1e-16;

HELPER double prediction_of(float score, int link) {
  double margin = to_float(score);
  if (link == IDENTITY) return margin;
  return link == LOGISTIC ? 1.0 / (1.0 + portable_exp(-margin)) : portable_exp(fmin(margin, 88.0));
}

// ln(x!) for x from 0, within 1e-9: Stirling's series, taken eight steps further on.
HELPER double log_factorial(double x) {
  double skipped = 1.0;
  for (int step = 1; step < 8; ++step) skipped *= x + step;
  double z = x + 8.0, square = 1.0 / (z * z);
  double series = ((square * (1.0 / 1260) - 1.0 / 360) * square + 1.0 / 12) / z;
  return (z - 0.5) * portable_log(z) - z + 0.9189385332046727 + series - portable_log(skipped);
}

KERNEL distances(double* losses, const float* margins, const float* labels, i64 rows, int link, bool squared) {
  FOR_EACH(row, rows) {
    double error = prediction_of(margins[row], link) - to_float(labels[row]);
    losses[row] = squared ? error * error : fabs(error);
  }
}

KERNEL huber_losses(double* losses, const float* margins, const float* labels, i64 rows, int link, double slope) {
  FOR_EACH(row, rows) {
    double error = prediction_of(margins[row], link) - to_float(labels[row]), ratio = error / slope;
    losses[row] = error * error / (sqrt(1.0 + ratio * ratio) + 1.0);
  }
}

// Poisson's negative log-likelihood at a power of 1, and above it Tweedie's, less its constant.
KERNEL count_losses(double* losses, const float* margins, const float* labels, i64 rows, int link, double power) {
  FOR_EACH(row, rows) {
    double mean = fmax(prediction_of(margins[row], link), LEAST_MEAN), label = to_float(labels[row]);
    double log = portable_log(mean);
    losses[row] = power == 1.0 ? log_factorial(label) + mean - label * log
                : portable_exp((1.0 - power) * log) * (mean / (2.0 - power) + label / (power - 1.0));
  }
}

KERNEL pinball_losses(double* losses, const float* margins, const float* labels, i64 rows, i64 outputs,
                      const double* alphas) {
  FOR_EACH(row, rows) {
    double sum = 0.0;
    for (i64 output = 0; output < outputs; ++output) {
      double shortfall = (double)to_float(labels[row]) - to_float(margins[output * rows + row]);
      sum += shortfall * (shortfall < 0.0 ? alphas[output] - 1.0 : alphas[output]);
    }
    losses[row] = sum / (double)outputs;
  }
}

// From the margin, so that a probability close to 0 or 1 loses no precision.
KERNEL log_losses(double* losses, const float* margins, const float* labels, i64 rows) {
  FOR_EACH(row, rows) {
    double margin = to_float(margins[row]), label = to_float(labels[row]);
    double wrong_share = margin > 0.0 ? 1.0 - label : label;
    losses[row] = wrong_share * fabs(margin) + portable_log(1.0 + portable_exp(-fabs(margin)));
  }
}

KERNEL class_log_losses(double* losses, const float* margins, const float* labels, i64 rows, i64 classes) {
  FOR_EACH(row, rows) {
    Softmax all = softmax_of(margins, classes, rows, row);
    losses[row] = all.peak - to_float(margins[(i64)labels[row] * rows + row]) + portable_log(all.total);
  }
}

// The first of the highest margins is the class chosen. A single margin chooses 1 if it is above 0.
KERNEL mistakes(double* losses, const float* margins, const float* labels, i64 rows, i64 outputs) {
  FOR_EACH(row, rows) {
    i64 chosen = 0;
    for (i64 other = 1; other < outputs; ++other)
      if (to_float(margins[other * rows + row]) > to_float(margins[chosen * rows + row])) chosen = other;
    double label = to_float(labels[row]);
    losses[row] = outputs > 1 ? (double)(chosen != (i64)label) : to_float(margins[row]) > 0.0f ? 1.0 - label : label;
  }
}
