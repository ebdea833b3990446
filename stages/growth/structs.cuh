// The arguments that growth's kernels share, passed by value. structs.py has the same fields in the
// same order for the host and the twins, and says what each one holds.
#pragma once
#include "stages/growth/state.cuh"

struct NodeBatch {
  const Rules* rules;
  const Scale* scale;
  const Level* level;
  int first_slot;
  int most_slots;
  NodeState* states;
  const i64* parents;
  i64* histograms;
};

struct LaneTables {
  int lane_count;
  int feature_count;
  const int* features;
  const int* tile_starts;
  const int* bins;
  const int* category_columns;
  const int* folded_rows;
  const int* monotone;
  const i64* cut_starts;
};

struct FeatureMasks {
  const u8* drawn;
  int drawn_stride;
  const u8* permitted;
  int permitted_stride;
};

struct BestSplits {
  Candidate* candidates;
  int per_node;
  u32* sets;
  int sets_per_node;
  int set_words;
};

struct NextLevel {
  Route* routes;
  int derived_from;
  List* lists;
  int* job_count;
  i64* histograms;
  i64 words_each;
  int most_jobs;
};

struct HistogramJobs {
  const u32* entries;
  const u32* high;
  const u32* low;
  const Scale* scale;
  const List* lists;
  const int* job_count;
  int first_job;
  int most_jobs;
  i64* histograms;
};

struct Routing {
  const Level* levels;
  const Route* routes;
  const u32* categories;
  i64 rows;
  NODE_ID* row_nodes;
  int listed;
  const u32* high;
  List* lists;
  u32* entries;
};

struct PackedPage {
  const u32* words;
  int symbol_bits;
  const i64* row_starts;
  i64 stride;
  const i64* cut_starts;
  const int* absent_bins;
};

HELPER bool is_allowed(const FeatureMasks& masks, int slot, int feature) {
  return (!masks.drawn || masks.drawn[(i64)slot * masks.drawn_stride + feature]) &&
         (!masks.permitted || masks.permitted[(i64)slot * masks.permitted_stride + feature]);
}
