// Gradient-based sampling. A row's importance a is sqrt(g*g + 0.1*h*h), held as float32 bits, and
// the threshold t solves sum(min(1, a / t)) = wanted.
//
// The sum falls as t rises, so t is bracketed a digit of those bits at a time: the exponent, then
// three digits of the mantissa. Rows with the same digit share an exponent, so the integer sum of
// their mantissas gives their total exactly. For each output, `bracket` holds the bits known so far
// and the number of rows above them, and `below` the total importance of the rows under them.
#include "stages/core/backend/numeric.cuh"
#include "stages/core/backend/random.cuh"

constexpr int DIGITS = 256;
constexpr int MANTISSA_BITS = 23;
constexpr int MANTISSA = (1 << MANTISSA_BITS) - 1;
constexpr int NOTHING_KNOWN = 31;

// The value of `count` numbers that have the exponent in `bits`.
HELPER double total_of(i64 bits, i64 count, i64 mantissas) {
  return (double)((count << MANTISSA_BITS) + mantissas) * power_of_two((int)(bits >> MANTISSA_BITS) - 150);
}

HELPER double value_of(i64 bits) { return total_of(bits, 1, bits & MANTISSA); }

// A thread takes a row. A negative hessian gives importance 0, and such rows are never kept.
KERNEL measure_rows(const float* pairs, i64 outputs, i64 rows, int* importance) {
  FOR_EACH(row, outputs * rows) {
    double g = to_float(pairs[2 * row]), h = to_float(pairs[2 * row + 1]);
    double size = sqrt(g * g + 0.1 * (h * h));
    importance[row] = h < 0.0 ? 0 : __float_as_int(to_float(size < 1e38 ? size : 1e38));
  }
}

// Adds each digit's count and sum of mantissas to `tallies`, (outputs, DIGITS, 2). A block sums
// mantissas in two 32-bit halves, which hold for 2^20 rows.
KERNEL_OF(1024, 1) tally_digits(const int* importance, i64 outputs, i64 rows, const i64* bracket,
                                int known, int shift, i64* tallies) {
  __shared__ u32 counts[DIGITS], highs[DIGITS], lows[DIGITS];
  int own = threadIdx.x;
  for (i64 output = 0; output < outputs; ++output) {
    int prefix = known == NOTHING_KNOWN ? 0 : (int)bracket[2 * output];
    if (own < DIGITS) counts[own] = highs[own] = lows[own] = 0;
    __syncthreads();
    FOR_EACH(row, rows) {
      int bits = importance[output * rows + row];
      if (bits == 0 || bits >> known != prefix >> known) continue;
      int digit = (bits - prefix) >> shift;
      atomicAdd(counts + digit, 1u);
      atomicAdd(highs + digit, (u32)(bits & MANTISSA) >> 12);
      atomicAdd(lows + digit, (u32)bits & 0xfffu);
    }
    __syncthreads();
    if (own < DIGITS && counts[own]) {
      i64* tally = tallies + (output * DIGITS + own) * 2;
      atomic_add(tally, counts[own]);
      atomic_add(tally + 1, ((i64)highs[own] << 12) + lows[own]);
    }
  }
}

// Fixes the next digit and clears the tallies. A block takes an output and a thread a digit. One
// thread adds up the digits' totals, in order, so that every device rounds alike.
KERNEL narrow_threshold(i64* tallies, i64 outputs, i64 wanted, int known, int shift, i64* bracket,
                        double* below, double* thresholds) {
  __shared__ double sums[DIGITS + 1];
  __shared__ int chosen;
  i64 output = blockIdx.x;
  int digit = threadIdx.x, digits = 1 << (known - shift);
  bool fresh = known == NOTHING_KNOWN;
  i64 edge = (fresh ? 0 : bracket[2 * output]) + ((i64)digit << shift);
  i64 above = fresh ? 0 : bracket[2 * output + 1];
  i64* tally = tallies + (output * DIGITS + digit) * 2;
  i64 count = tally[0], total;
  sums[digit + 1] = total_of(edge, count, tally[1]);
  tally[0] = tally[1] = 0;
  i64 before = block_prefix(count, total);
  above += total - before - count;
  if (digit == 0) {
    chosen = digits - 1;
    double sum = sums[0] = fresh ? 0.0 : below[output];
#pragma unroll 8
    for (int next = 1; next <= DIGITS; ++next) sums[next] = sum += sums[next];
  }
  __syncthreads();
  if (sums[digit + 1] < (double)(wanted - above) * value_of(edge + (1ll << shift))) atomicMin(&chosen, digit);
  __syncthreads();
  if (digit != chosen) return;
  bracket[2 * output] = edge;
  bracket[2 * output + 1] = above;
  below[output] = sums[digit];
  thresholds[output] = sums[digit + 1] / (double)(wanted - above);
}

// A thread takes a row. Kept rows are divided by their chance, and the others become zero.
KERNEL keep_by_importance(const float* pairs, const int* importance, i64 outputs, i64 rows,
                          const double* thresholds, u64 key, const i64* round, i64 first_row,
                          float* weighted, u8* kept) {
  for (i64 output = 0; output < outputs; ++output) {
    u64 stream = random_bits(random_bits(key, *round), output);
    double threshold = thresholds[output];
    FOR_EACH(row, rows) {
      i64 place = output * rows + row;
      double size = __int_as_float(importance[place]);
      bool keep = random_unit(stream, first_row + row) * threshold < size;
      double factor = keep && size < threshold ? threshold / size : 1.0;
      kept[place] = keep;
      for (i64 part = 2 * place; part < 2 * place + 2; ++part)
        weighted[part] = keep ? to_float(to_float(pairs[part]) * factor) : 0.0f;
    }
  }
}
