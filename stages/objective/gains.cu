// Each row's gain as a double. Threads stride over rows.
#include "stages/core/ranking/gain.cuh"

KERNEL tabulate_gains(double* gains, const float* labels, i64 rows, bool exponential) {
  FOR_EACH(row, rows) gains[row] = gain_of(labels[row], exponential);
}
