// A formula of elementwise steps and of reductions along rows, in one kernel. SB_FORMULA declares
// its passes, which _plans.cuda.row_source writes. A team of threads sweeps a row once in each
// pass, and so finds it in the cache from the second on, unless it is very long.
//
// Each step rounds as it would in a kernel of its own. A statistic tries three routes, and takes
// the first that settles it: an Enclosure, a careful Estimate, and the exact accumulators.
#include "cuda/formula_steps.h"
#include "cuda/row_team.h"

namespace sb {

// A pass has
//   prepare(f, r)        the steps on a row's values r that it needs
//   element(f, x, r, y)  from the operands x, two factors y for each of its kTotals; in the last
//                        pass, the outputs instead
//   conclude(s, r)       the statistics of its totals. The bits of kMaxima mark those that are no
//                        sums
// If the last pass repeats an elementary function of the one before, kCanHold is set. That one then
// gives the function's value as its last y, and a further pass takes it as its last x.
template <int Index>
struct Pass;

SB_FORMULA

using Start = RowStart<kIsNested>;

// The operands that are constant along a row, the formula's numbers, and what follows from them.
struct Values {
  float r[kRowValues];
};

struct Results {
  float y[kResults];
};

// A call through a pointer leaves it to the function to save the registers that it needs. Otherwise
// the compiler would keep the caller's values in memory throughout, for the sake of a rare call.
template <class Function>
SB_INLINE Function* out_of_the_way(Function* function) {
  Function* volatile hidden = function;
  return hidden;
}

template <int Index = 0>
SB_INLINE void element_of_pass(int pass, Steps<false>& f, const float* x, const float* r,
                               float* y) {
  if (pass == Index) return Pass<Index>::element(f, x, r, y);
  if constexpr (Index < kLastPass) element_of_pass<Index + 1>(pass, f, x, r, y);
}

SB_COLD Results element_slowly(const Buffers& b, const RowFormula& p, int pass, u32 row,
                               u32 position, Values values) {
  const Start start(b, p, row);
  float x[kInputs];
  SB_UNROLL
  for (int k = 0; k < kInputs; ++k) {
    x[k] = value_of(kInputTypes[k], u32(load_bits(kInputTypes[k], start.at(p, k, position))));
  }
  Steps<false> f = {{}, p.forced != 0, true};
  Results results = {};
  element_of_pass(pass, f, x, values.r, results.y);
  return results;
}

// Calls take(counts, position, results). It counts once for each of this lane's elements.
template <int Index, int Share = kShare, class Take>
SB_INLINE void sweep(const Buffers& b, const RowFormula& p, const RowTeam& team, const Start& start,
                     const Values& values, Take take) {
  const bool holds = kCanHold && Index + 1 == kLastPass && p.holds;
  float* held = reinterpret_cast<float*>(dynamic_words) + threadIdx.x;
  SB_NO_UNROLL
  for (u32 first = team.begin + team.lane; first < team.end; first += Share * team.lanes) {
    // No load is conditional, or each would wait for the one before. Unused ones are dropped.
    u32 bits[Share][kInputs];
    SB_UNROLL
    for (int i = 0; i < Share; ++i) {
      const u32 position = lesser(first + i * team.lanes, team.end - 1);
      SB_UNROLL
      for (int k = 0; k < kInputs; ++k) {
        bits[i][k] = u32(load_bits(kInputTypes[k], start.at(p, k, position)));
      }
    }
    issue_loads();
    u32 unsettled = 0;
    float to_hold[Share];
    SB_UNROLL
    for (int i = 0; i < Share; ++i) {
      float x[kInputs + 1];
      SB_UNROLL
      for (int k = 0; k < kInputs; ++k) x[k] = value_of(kInputTypes[k], bits[i][k]);
      x[kInputs] = Index > kLastPass ? held[i * blockDim.x] : 0;
      Steps<true> f = {{}, false, !(Pass<Index>::kHasFunctions && p.forced)};
      Results results = {};
      Pass<Index>::element(f, x, values.r, results.y);
      const u32 position = first + i * team.lanes;
      take(position < team.end && f.settled, position, results);
      to_hold[i] = results.y[kResults - 1];
      if (!f.settled) unsettled |= 1u << i;
    }
    if (holds) {
      SB_UNROLL
      for (int i = 0; i < Share; ++i) held[i * blockDim.x] = to_hold[i];
    }
    for (; unsettled != 0; unsettled &= unsettled - 1) {
      const u32 i = __ffs(unsettled) - 1, position = first + i * team.lanes;
      if (position >= team.end) break;
      const Results results =
          out_of_the_way(element_slowly)(b, p, Index, team.row, position, values);
      take(true, position, results);
      if (holds) held[i * blockDim.x] = results.y[kResults - 1];
    }
    held += Share * blockDim.x;
  }
}

// Says what the program has no use for, as compiling it would take time.
SB_INLINE Formula formula_of(const RowFormula& p, int finish, int type) {
  const bool is_variance = kSquaresWords != 0 && finish == kVariance;
  const int known = is_variance ? kVariance : kHasMean && finish == kMean ? kMean : kSum;
  const int narrow = type == kBfloat16 ? kBfloat16 : kFloat16;
  return {known, kHasNarrowSums && type != kFloat32 ? narrow : kFloat32, p.length,
          double(p.length)};
}

SB_COLD u32 round_exactly(const Buffers& b, const RowFormula& p, RowTeam team, Values values,
                          int pass, int total, int finish, int type) {
  constexpr int kWords = kSumWords + kSquaresWords;
  i64 words[kWords];
  SB_NO_UNROLL
  for (i64& word : words) word = 0;
  FixedPoint sum(words, 1, {kSumBase, kSumWords});
  FixedPoint squares(words + kSumWords, 1, {2 * kSumBase, kSquaresWords});
  SB_NO_UNROLL
  for (u32 position = team.lane; position < team.end; position += team.lanes) {
    const Results results = element_slowly(b, p, pass, team.row, position, values);
    const Dyadic x = decode(kFloat32, bit_cast<u32>(results.y[2 * total]));
    deposit_product<false>(sum, x, decode(kFloat32, bit_cast<u32>(results.y[2 * total + 1])));
    if (kSquaresWords != 0 && finish == kVariance) deposit_product<false>(squares, x, x);
  }
  SB_NO_UNROLL
  for (i64& word : words) team.join(word, [](i64& own, i64 other) { own += other; });
  sum.rescan(), squares.rescan();
  if (team.leads() && team.end != 0 && p.repair_counter) increment_atomically(p.repair_counter);
  return u32(round_result(formula_of(p, finish, type), sum, squares));
}

// The whole warp calls it, and the teams that are not `in_need` only keep the others company.
template <int Index>
SB_COLD float settle_slowly(const Buffers& b, const RowFormula& p, Values values, bool in_need,
                            int total, int finish, int type) {
  constexpr int kTerms = Pass<Index>::kHasVariance ? kMoments : kValues;
  using Sums = Tally<double, kTerms>;
  RowTeam team(p);
  if (!in_need) team.end = 0;
  Sums tally{};
  const auto take = [&](bool counts, u32, const Results& results) {
    double term = 0;
    SB_UNROLL
    for (int t = 0; t < Pass<Index>::kTotals; ++t) {
      if (t == total && counts) term = double(results.y[2 * t]) * results.y[2 * t + 1];  // exact
    }
    tally.template add<false, kCareful, 1>(&term, &term);
  };
  sweep<Index, 4>(b, p, team, Start(b, p, team.row), values, take);
  team.join(tally, [](Sums& own, const Sums& other) { own.merge(other); });
  const Formula formula = formula_of(p, finish, type);
  const Settled result = settle_closely(
      int(formula.type), kTerms == kMoments && formula.finish == kVariance
                             ? tally.conclude(formula)
                             : Tally<double, kValues>{{tally.sum[0]}}.conclude(formula));
  i64 doubts = in_need && (p.forced || !result.settled);  // which may differ between lanes
  team.join(doubts, [](i64& own, i64 other) { own |= other; });
  u32 bits = u32(result.bits);
  if (any_in_warp(doubts != 0)) {
    if (doubts == 0) team.end = 0;
    const u32 exact = round_exactly(b, p, team, values, Index, total, finish, type);
    if (doubts != 0) bits = exact;
  }
  return value_of(int(formula.type), bits);
}

// A maximum is held as an upper end.
template <int Index>
struct Totals {
  static constexpr int kCount = Pass<Index>::kTotals;
  Enclosure each[kCount];

  static SB_INLINE bool is_maximum(int t) { return Pass<Index>::kMaxima >> t & 1; }

  SB_INLINE void merge(const Totals& other) {
    SB_UNROLL
    for (int t = 0; t < kCount; ++t) {
      if (!is_maximum(t)) each[t].merge(other.each[t]);
      if (is_maximum(t)) each[t].upper = greater(each[t].upper, other.each[t].upper);
    }
  }
};

// This lane's part of a pass's totals. A maximum overlooks NaN.
template <int Index>
SB_INLINE Totals<Index> tally(const Buffers& b, const RowFormula& p, const RowTeam& team,
                              const Start& start, const Values& values) {
  constexpr int kCount = Totals<Index>::kCount;
  Totals<Index> totals = {};
  float largest[kCount];
  SB_UNROLL
  for (float& x : largest) x = bit_cast<float>(0xff800000);
  if (!p.merges) {
    sweep<Index>(b, p, team, start, values, [&](bool counts, u32, const Results& results) {
      SB_UNROLL
      for (int t = 0; t < kCount; ++t) {
        const float x = results.y[2 * t], y = results.y[2 * t + 1];
        if (counts && totals.is_maximum(t)) largest[t] = greater(x, largest[t]);
        if (counts && !totals.is_maximum(t)) totals.each[t].add_product(x, y);
      }
    });
  }
  SB_UNROLL
  for (int t = 0; t < kCount; ++t) {
    if (totals.is_maximum(t)) totals.each[t].upper = largest[t];
  }
  if (p.merges && team.is_active) {
    const Totals<Index>* partials = b.scratch<Totals<Index>>(p.partials_at) + team.row * p.splits;
    _Pragma("unroll 4") for (u32 split = team.lane; split < u32(p.splits); split += team.lanes) {
      totals.merge(partials[split]);
    }
  }
  return totals;
}

template <int Index>
struct Statistics {
  const Buffers& b;
  const RowFormula& p;
  const Values& values;
  const Totals<Index>& totals;

  SB_INLINE float largest(int, int total) const { return float(totals.each[total].upper) + 0.f; }
  SB_INLINE float sum(int type, int total) const {
    return settled(totals.each[total], total, kSum, type);
  }
  SB_INLINE float mean(int type, int total) const {
    return settled(totals.each[total].over(double(p.length), p.inverse), total, kMean, type);
  }
  SB_INLINE float var(int type, int total, int squares) const {
    const Enclosure scaled = spread(totals.each[total], totals.each[squares], double(p.length));
    return settled(scaled.times(p.inverse).times(p.inverse), total, kVariance, type);
  }

 private:
  SB_INLINE float settled(const Enclosure& x, int total, int finish, int type) const {
    const Rounded<float> quick = x.settle(type);
    const bool in_need = !quick.settled || p.forced;
    if (!any_in_warp(in_need)) return quick.value;
    const float slow =
        out_of_the_way(settle_slowly<Index>)(b, p, values, in_need, total, finish, type);
    return in_need ? slow : quick.value;
  }
};

template <int Index>
SB_COLD Values prepare_slowly(bool forced, Values values) {
  Steps<false> f = {{}, forced, true};
  Pass<Index>::prepare(f, values.r);
  return values;
}

template <int Index>
SB_INLINE void prepare(const RowFormula& p, Values& values) {
  Steps<true> f = {{}, false, !(Pass<Index>::kPreparesFunctions && p.forced)};
  Pass<Index>::prepare(f, values.r);
  if (!f.settled) values = out_of_the_way(prepare_slowly<Index>)(p.forced != 0, values);
}

SB_INLINE void store_output(int output, char* to, float value) {
  const int type = kOutputTypes[output];
  with_narrow_type(type, [&](auto known) { store_as<known.value>(to, 0, value); });
}

SB_INLINE void write_outputs(const Buffers& b, const RowFormula& p, const RowTeam& team,
                             const Start& start, const Values& values) {
  SB_UNROLL
  for (int k = 0; k < kOutputs; ++k) {
    if (kOutputValues[k] >= 0 && team.leads() && team.split == 0) {
      store_output(k, start.address[kFirstRowOutput + k], values.r[kOutputValues[k]]);
    }
  }
  if (!kWritesElements) return;
  const auto take = [&](bool counts, u32 position, const Results& results) {
    SB_UNROLL
    for (int k = 0; k < kOutputs; ++k) {
      if (kOutputValues[k] >= 0 || !counts) continue;
      store_output(k, start.at(p, kFirstRowOutput + k, position), results.y[k]);
    }
  };
  if (kCanHold && p.holds) return sweep<kLastPass + kCanHold>(b, p, team, start, values, take);
  sweep<kLastPass>(b, p, team, start, values, take);
}

template <int Index>
SB_INLINE void run_from(const Buffers& b, const RowFormula& p, const RowTeam& team,
                        const Start& start, Values& values) {
  if constexpr (Index == kLastPass) {
    prepare<Index>(p, values);
    write_outputs(b, p, team, start, values);
  } else {
    if (Index >= p.first_pass) {
      prepare<Index>(p, values);
      Totals<Index> totals = tally<Index>(b, p, team, start, values);
      team.join(totals, [](Totals<Index>& own, const Totals<Index>& other) { own.merge(other); });
      if (p.splits > 1 && !p.merges) {
        Totals<Index>* partials = b.scratch<Totals<Index>>(p.partials_at);
        if (team.leads()) partials[team.row * p.splits + team.split] = totals;
        return;
      }
      Pass<Index>::conclude(Statistics<Index>{b, p, values, totals}, values.r);
      if (p.merges && (Index + 1 < kLastPass || kWritesElements)) {
        if (team.leads()) b.scratch<Values>(p.values_at)[team.row] = values;
        return;
      }
    }
    run_from<Index + 1>(b, p, team, start, values);
  }
}

}  // namespace sb

using namespace sb;

SB_KERNEL(row_formula, RowFormula, kBlock, kBlocksEach) {
  const RowTeam team(p);
  const Start start(b, p, team.row);
  Values values = {};
  if (p.first_pass > 0) values = b.scratch<Values>(p.values_at)[team.row];
  SB_UNROLL
  for (int k = 0; k < kInputs; ++k) {
    const int type = kInputTypes[k];
    values.r[k] = kVarying >> k & 1 ? 0 : value_of(type, u32(load_bits(type, start.address[k])));
  }
  SB_UNROLL
  for (int k = 0; k < kNumbers; ++k) values.r[kInputs + k] = bit_cast<float>(u32(p.numbers[k]));
  run_from<0>(b, p, team, start, values);
}
