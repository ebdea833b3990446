// Ranking metrics that walk down a query's ranks, a thread to a query.
//
// A walk moves from one group of tied ranks to the next, and adds the metric's mean over every
// order of the group. Where `scores` is null, each rank is a group of its own.
#include "stages/core/ranking/gain.cuh"

constexpr int PRECISION = 0, RECALL = 1, AVERAGE_PRECISION = 2, RECIPROCAL_RANK = 3;

HELPER i64 group_end(const int* ranked, i64 first, i64 size, const float* scores) {
  i64 end = first + 1;
  while (scores && end < size && ordered_key(scores[ranked[end]]) == ordered_key(scores[ranked[first]])) ++end;
  return end;
}

KERNEL tied_ndcg(double* values, const int* order, const i64* starts, i64 queries, i64 cutoff,
                 const float* scores, const double* ideal_dcg, double without_relevant,
                 const float* labels, const double* discounts, bool exponential) {
  FOR_EACH(query, queries) {
    const int* ranked = order + starts[query];
    i64 size = starts[query + 1] - starts[query], ranks = min(size, cutoff);
    double dcg = 0.0;
    for (i64 first = 0, end; first < ranks; first = end) {
      end = group_end(ranked, first, size, scores);
      double gain = 0.0, discount = 0.0;
      for (i64 rank = first; rank < end; ++rank) {
        gain += gain_of(labels[ranked[rank]], exponential);
        if (rank < ranks) discount += discounts[rank];
      }
      dcg += gain / (double)(end - first) * discount;
    }
    values[query] = ideal_dcg[query] > 0.0 ? dcg / ideal_dcg[query] : without_relevant;
  }
}

KERNEL binary_metric(double* values, const int* order, const i64* starts, i64 queries, i64 cutoff,
                     const float* scores, int kind, const u8* relevant, const i64* relevant_counts,
                     double without_relevant, bool as_trec_eval) {
  FOR_EACH(query, queries) {
    const int* ranked = order + starts[query];
    i64 size = starts[query + 1] - starts[query], ranks = min(size, cutoff);
    i64 all = relevant_counts[query], ahead = 0;
    double sum = 0.0, none_yet = 1.0;
    for (i64 first = 0, end; first < ranks && ahead < all && none_yet > 0.0; first = end) {
      end = group_end(ranked, first, size, scores);
      i64 hits = 0, tied = end - first;
      for (i64 rank = first; rank < end; ++rank) hits += relevant[ranked[rank]];
      double chance = (double)hits / (double)tied;
      // Given a hit at one rank, the chance of another at any other rank of the group.
      double another = tied > 1 ? (double)(hits - 1) / (double)(tied - 1) : 0.0;
      for (i64 rank = first; hits && rank < min(end, ranks) && none_yet > 0.0; ++rank) {
        if (kind == AVERAGE_PRECISION) {
          sum += chance * (ahead + 1.0 + (rank - first) * another) / (rank + 1.0);
        } else if (kind == RECIPROCAL_RANK) {
          double here = (double)hits / (double)(end - rank);
          sum += none_yet * here / (rank + 1.0);
          none_yet *= 1.0 - here;
        } else {
          sum += chance;
        }
      }
      ahead += hits;
    }
    i64 divisor = kind == PRECISION ? ranks : kind == RECALL ? all : kind == AVERAGE_PRECISION ? min(all, ranks) : 1;
    if (as_trec_eval) divisor = kind == PRECISION ? cutoff : kind == AVERAGE_PRECISION ? all : divisor;
    values[query] = all ? sum / (double)divisor : without_relevant;
  }
}

// Expected reciprocal rank. passing[j - 1] is the chance that a reader passes the first j rows of
// the group, the mean over all its subsets of j; it is built up a row at a time.
KERNEL cascade(double* values, const int* order, const i64* starts, i64 queries, i64 cutoff,
               const float* scores, const float* labels, float top_grade, double* scratch) {
  double full = gain_of(top_grade, true) + 1.0;
  FOR_EACH(query, queries) {
    const int* ranked = order + starts[query];
    double* passing = scratch + starts[query];
    i64 size = starts[query + 1] - starts[query], ranks = min(size, cutoff);
    double sum = 0.0, reached = 1.0;
    for (i64 first = 0, end; first < ranks && reached > 1e-18; first = end) {
      end = group_end(ranked, first, size, scores);
      i64 seen = 0, depth = 0;
      double stops = 0.0;
      for (i64 rank = first; rank < end; ++rank) {
        double gain = gain_of(labels[ranked[rank]], true);
        seen += gain == 0.0;
        stops += gain / full;
      }
      if (seen == end - first) continue;
      // By Maclaurin's inequality, hardly a reader gets deeper than this; it keeps the work linear.
      double mean_pass = 1.0 - stops / (double)(end - first);
      for (double bound = 1.0; depth < min(end, ranks) - first && bound > 1e-18; bound *= mean_pass) passing[depth++] = 1.0;
      for (i64 rank = first; rank < end; ++rank) {
        double gain = gain_of(labels[ranked[rank]], true);
        if (gain == 0.0) continue;
        ++seen;
        for (i64 j = min(seen, depth); j > 0; --j) {
          double with_it = (1.0 - gain / full) * (j > 1 ? passing[j - 2] : 1.0);
          passing[j - 1] = ((seen - j) * passing[j - 1] + j * with_it) / seen;
        }
      }
      for (i64 j = 0; j < depth; ++j) sum += reached * ((j ? passing[j - 1] : 1.0) - passing[j]) / (first + j + 1.0);
      reached *= passing[depth - 1];
    }
    values[query] = sum;
  }
}
