// Applies each shared helper to an array, a thread to an element.
#include "stages/core/backend/numeric.cuh"
#include "stages/core/backend/random.cuh"

KERNEL apply_exp(double* out, const double* x, i64 count) { FOR_EACH(i, count) out[i] = portable_exp(x[i]); }

KERNEL apply_log(double* out, const double* x, i64 count) { FOR_EACH(i, count) out[i] = portable_log(x[i]); }

KERNEL narrow(float* out, const double* x, i64 count) { FOR_EACH(i, count) out[i] = to_float(x[i]); }

KERNEL order(int* keys, bool* missing, const float* x, i64 count) {
  FOR_EACH(i, count) keys[i] = ordered_key(x[i]), missing[i] = is_missing(x[i]);
}

KERNEL draw(u64* bits, double* units, u64 key, i64 first, i64 count) {
  FOR_EACH(i, count) bits[i] = random_bits(key, first + i), units[i] = random_unit(key, first + i);
}

struct Affine {
  int offset;
  const double* factors;
  i64 size;
};

KERNEL apply_affine(const Affine line, double* values) {
  FOR_EACH(i, line.size) values[i] = values[i] * line.factors[i] + line.offset;
}
