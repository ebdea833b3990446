// Leaf weights and split gains under the regularisers.
#pragma once
#include "stages/growth/structs.cuh"

#ifndef PLAIN
#define PLAIN 0  // 1 promises no L1 term and no clipping, and leaves their code out
#endif

constexpr double UNBOUNDED = 1e300;
constexpr double SMALLEST_GAIN = 1e-6;
constexpr double LARGEST_GAIN = 3e38;

HELPER double shrunk(double gradient, double alpha) {
  return gradient > alpha ? gradient - alpha : gradient < -alpha ? gradient + alpha : 0.0;
}

HELPER double clamped(double x, double lower, double upper) {
  return x < lower ? lower : x > upper ? upper : x;
}

HELPER double weight_of(const Rules& rules, double gradient, double hessian, double lower, double upper) {
  if (hessian <= 0.0 || hessian < rules.min_child_weight) return 0.0;
  double weight = -shrunk(gradient, rules.reg_alpha) / (hessian + rules.reg_lambda);
  if (rules.max_delta_step > 0.0) weight = clamped(weight, -rules.max_delta_step, rules.max_delta_step);
  return clamped(weight, lower, upper);
}

// Twice the loss that `weight` saves.
HELPER double score_of(const Rules& rules, double gradient, double hessian, double weight) {
  return -(2.0 * gradient * weight + (hessian + rules.reg_lambda) * weight * weight +
           2.0 * rules.reg_alpha * fabs(weight));
}

// What every candidate of one node shares.
struct Terms {
  Rules rules;
  double g, h, score, lower, upper;
  double bar;  // children that score less than this cannot match the node's best split so far
};

HELPER double bar_of(double score, double best) { return (score + best * (1 - 1e-6)) * (1 - 1e-12); }

HELPER Terms terms_of(const Rules& rules, const NodeState& state, double g, double h, double best) {
  return {rules, g, h, state.score, state.lower, state.upper, bar_of(state.score, best)};
}

// The children's score without clipping is scaled / masses. Clipping only ever lowers it.
HELPER double scaled_score(const Terms& node, double left_g, double left_h, double& masses) {
  double left = PLAIN ? left_g : shrunk(left_g, node.rules.reg_alpha);
  double right = PLAIN ? node.g - left_g : shrunk(node.g - left_g, node.rules.reg_alpha);
  double left_mass = left_h + node.rules.reg_lambda, right_mass = node.h - left_h + node.rules.reg_lambda;
  masses = left_mass * right_mass;
  return left * left * right_mass + right * right * left_mass;
}

// An estimate is the high word of that score, to about 19 bits, and costs no division. It only rules
// splits out, with room to spare, so it need not have the same bits on every device.
constexpr int NO_ESTIMATE = -(1 << 30), ESTIMATE_SLACK = 32;

HELPER int estimate_of(const Terms& node, double left_g, double left_h) {
  double masses, scaled = scaled_score(node, left_g, left_h, masses), inverse;
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(masses));
#else
  inverse = 1.0 / masses;
#endif
  bool is_heavy = (left_h >= node.rules.min_child_weight) & (node.h - left_h >= node.rules.min_child_weight);
  return is_heavy ? __double2hiint(scaled * inverse) : NO_ESTIMATE;
}

HELPER bool may_match(const Terms& node, int estimate) {
  return estimate >= max(__double2hiint(node.bar), 0) - ESTIMATE_SLACK;
}

// The gain of a split, or 0 if the rules forbid it or it cannot win. Rounded to float32 so that candidates which
// differ only by rounding tie.
HELPER float gain_of(const Terms& node, double left_g, double left_h, int direction) {
  const Rules& rules = node.rules;
  double right_g = node.g - left_g, right_h = node.h - left_h, children;
  double lighter = left_h < right_h ? left_h : right_h;
  if (lighter <= 0.0 || lighter < rules.min_child_weight) return 0.0f;
  if (!PLAIN && rules.clips_weights) {
    double left = weight_of(rules, left_g, left_h, node.lower, node.upper);
    double right = weight_of(rules, right_g, right_h, node.lower, node.upper);
    if (direction * (right - left) < 0.0) return 0.0f;
    children = score_of(rules, left_g, left_h, left) + score_of(rules, right_g, right_h, right);
  } else {
    double masses, scaled = scaled_score(node, left_g, left_h, masses);
    if (scaled < node.bar * masses) return 0.0f;
    children = scaled / masses;
  }
  double gain = children - node.score;
  return gain > SMALLEST_GAIN ? (float)(gain < LARGEST_GAIN ? gain : LARGEST_GAIN) : 0.0f;
}
