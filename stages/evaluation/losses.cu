// Each row's loss, in float64. Threads stride over rows.
#include "stages/backend/numeric.cuh"

KERNEL squared_errors(double* losses, const float* margins, const float* labels, i64 rows, bool logistic) {
  FOR_EACH(row, rows) {
    double margin = to_float(margins[row]);
    double error = (logistic ? 1.0 / (1.0 + portable_exp(-margin)) : margin) - to_float(labels[row]);
    losses[row] = error * error;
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
