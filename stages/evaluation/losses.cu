// Each row's loss, in float64. Threads stride over rows. `margins` is [output][row].
#include "stages/objective/softmax.cuh"

KERNEL distances(double* losses, const float* margins, const float* labels, i64 rows, bool logistic,
                 bool squared) {
  FOR_EACH(row, rows) {
    double margin = to_float(margins[row]);
    double error = (logistic ? 1.0 / (1.0 + portable_exp(-margin)) : margin) - to_float(labels[row]);
    losses[row] = squared ? error * error : fabs(error);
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
