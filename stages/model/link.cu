// Turns margins, (outputs, rows), into predictions of the same shape: a thread to a row.
#include "stages/core/backend/numeric.cuh"

KERNEL exponentiate(float* means, const float* margins, i64 rows, int outputs) {
  FOR_EACH(cell, rows * outputs) means[cell] = to_float(portable_exp(margins[cell]));
}

// A single output is the log-odds against a class whose margin is 0, which is the logistic link.
KERNEL softmax(float* probabilities, const float* margins, i64 rows, int outputs) {
  FOR_EACH(row, rows) {
    double most = outputs == 1 ? 0.0 : margins[row];
    for (int output = 0; output < outputs; ++output) {
      double margin = margins[output * rows + row];
      most = margin > most ? margin : most;
    }
    double total = outputs == 1 ? portable_exp(-most) : 0.0;
    for (int output = 0; output < outputs; ++output)
      total += portable_exp(margins[output * rows + row] - most);
    for (int output = 0; output < outputs; ++output) {
      i64 cell = output * rows + row;
      probabilities[cell] = to_float(portable_exp(margins[cell] - most) / total);
    }
  }
}
