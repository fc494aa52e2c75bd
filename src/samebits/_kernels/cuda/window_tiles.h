// A block multiplies a tile of *many* windows by a *few* kernels on float64 tensor cores, reading
// both in place. docs/convolution.md has the bound.
#pragma once

#include "cuda/tensor.h"
#include "cuda/window_stages.h"

namespace sb {

constexpr int kStretch = 64;  // terms between two looks at the sums

constexpr double kLoss = 0x1.01p-53;  // of one rounding, with room for those of the bound

// Ignores NaN.
SB_INLINE float larger_size(float size, float x) {
#ifdef __CUDACC__
  return fmaxf(size, fabsf(x));
#else
  return greater(magnitude(x), size);
#endif
}

// A warp takes 32 M of the many lines and 8 N of the few.
template <int Many, int Few, int M, int N>
class WindowTile {
  static constexpr int kManyWarps = Many / (32 * M), kWarps = kManyWarps * Few / (8 * N);
  static constexpr int kThreads = kWarps * kWarp, kLines = Many + Few;
  static constexpr int kTableSteps = kThreads / kStepTerms;
  static_assert(kThreads == kSmallBlock);

  struct Stages {
    Stage<Many> many;
    Stage<Few> few;
  };
  struct Measured {
    float squares[kLines][kSlots + 1];
    double norms[kLines];
    Extremes extremes[2][kWarps];
  };
  struct Shared {
    union {
      Stages stages[2];
      Measured measured;
    };
    Term table[2 * kTableSteps][kStepTerms];  // one half is filled while the other is read
    Spot spots[kLines];                       // the many, then the few
  };

 public:
  // Blocks go over the few first, then the many, the splits and the groups.
  SB_INLINE WindowTile(const Buffers& b, const Convolution& p, u32 index = blockIdx.x)
      : b_(b), p_(p), shared_(*reinterpret_cast<Shared*>(dynamic_words)) {
    const u32 few_tiles = (u32(p.few) + Few - 1) / Few,
              many_tiles = (u32(p.many) + Many - 1) / Many;
    const u32 column = index / few_tiles, layer = column / many_tiles;
    const u32 many = column % many_tiles * Many, few = index % few_tiles * Few;
    split_ = layer % u32(p.splits);
    first_ = (layer / u32(p.splits) * u32(p.few) + few) * u32(p.many) + many;
    many_ = lesser<int>(int(p.many) - many, Many), few_ = lesser<int>(int(p.few) - few, Few);
    begin_ = split_ * u32(p.split_length);
    end_ = lesser(begin_ + u32(p.split_length), u32(p.terms.count));
  }

  SB_INLINE void run() {
    sweep<false>();
    __syncthreads();
    find_norms();
    __syncthreads();
    if (p_.splits > 1) return store_splits();
    if (const u64 open = store_quickly()) store_closely(open);
  }

  // Settles the outputs whose products are all zero, which no bound from norms can do.
  SB_INLINE void store_empty_sums() {
    sweep<true>();
    u64 empty = 0;
    SB_UNROLL
    for (int r = 0; r < 2 * N; ++r) {
      SB_UNROLL
      for (int e = 0; e < 4 * M; ++e) empty |= u64(sums_[e / 4][r][e % 4] == 0) << (4 * M * r + e);
    }
    for_each_marked(empty, [&](int, int many, int few) {
      store_result(b_.out, out_offset(many, few), settled_bits({bias(few) + 0.0, 0}));
    });
    __syncthreads();
  }

 private:
  // Sums the products and measures their factors, or else sums the products' magnitudes.
  template <bool OfMagnitudes>
  SB_INLINE void sweep() {
    locate_lines();
    fill_table(0);
    __syncthreads();
    Carrier<Many, kThreads, true> many(shared_.spots, p_.many_along);
    Carrier<Few, kThreads, false> few(shared_.spots + Many, p_.few_along);
    many.fetch(b_, p_, shared_.table[0]), few.fetch(b_, p_, shared_.table[0]);
    const u32 steps = (end_ - begin_ + kStepTerms - 1) / kStepTerms;
    bool inspects = !OfMagnitudes;
    u32 step = 0;
    SB_NO_UNROLL
    do {
      Stages& stages = shared_.stages[step % 2];
      many.deliver(stages.many, OfMagnitudes), few.deliver(stages.few, OfMagnitudes);
      if (inspects) {
        many.inspect(), few.inspect();
        inspects = !(many.is_ordinary() && few.is_ordinary());
      }
      if (step % kTableSteps == kTableSteps - 2) fill_table(step + 2);
      if (step % (kStretch / kStepTerms) == 0 && step > 0) look_at_sums();
      __syncthreads();
      const Term* next = shared_.table[(step + 1) % (2 * kTableSteps)];
      many.fetch(b_, p_, next), few.fetch(b_, p_, next);
      multiply(stages);
    } while (++step < steps);
    if constexpr (!OfMagnitudes) {
      __syncthreads();
      Measured& measured = shared_.measured;
      many.publish(measured.squares, measured.extremes[0][threadIdx.x / kWarp], inspects);
      few.publish(measured.squares + Many, measured.extremes[1][threadIdx.x / kWarp], inspects);
    }
  }

  SB_INLINE u32 out_offset(int many, int few) const {
    return shared_.spots[many].out + shared_.spots[Many + few].out - shared_.spots[0].out;
  }
  SB_INLINE double bias(int few) const { return bias_at(b_, p_, shared_.spots[Many + few].bias); }
  SB_INLINE u32 output(int many, int few) const { return first_ + few * u32(p_.many) + many; }

  // Lines past the end repeat the last.
  SB_INLINE void locate_lines() {
    SB_NO_UNROLL
    for (int line = threadIdx.x; line < kLines; line += kThreads) {
      shared_.spots[line] = p_.outputs.at(line < Many ? output(lesser(line, many_ - 1), 0)
                                                      : output(0, lesser(line - Many, few_ - 1)));
    }
  }

  SB_INLINE void fill_table(u32 step) {
    shared_.table[step % (2 * kTableSteps) + threadIdx.x / kStepTerms][threadIdx.x % kStepTerms] =
        p_.term(begin_ + step * kStepTerms + threadIdx.x, end_);
  }

  SB_INLINE static int many_row() { return threadIdx.x / kWarp % kManyWarps * 16 * M; }
  SB_INLINE static int few_row() { return threadIdx.x / kWarp / kManyWarps * 4 * N; }

  SB_INLINE void multiply(const Stages& stages) {
    const Seat seat;
    SB_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int slot = 2 * seat.quarter + half;
      double few[2][N];
      SB_UNROLL
      for (int j = 0; j < N; j += 2) stages.few.get(few_row() + 4 * j + seat.group, slot, few, j);
      SB_UNROLL
      for (int m = 0; m < M; ++m) {
        double many[2][4];
        SB_UNROLL
        for (int i = 0; i < 4; i += 2)
          stages.many.get(many_row() + 16 * m + 4 * i + seat.group, slot, many, i);
        multiply_add<N>(sums_[m], many, few);
      }
    }
  }

  // The lines of sums_[m][r][i].
  SB_INLINE static int many_line(int m, int i) {
    return many_row() + 16 * m + i / 2 * 8 + Seat{}.group + i % 2 * (Many / 2);
  }
  SB_INLINE static int few_line(int r) {
    return few_row() + r % N / 2 * 8 + 2 * Seat{}.quarter + r / N + r % 2 * (Few / 2);
  }

  // The upper halves of finite float64s are ordered as float32s are.
  SB_INLINE void look_at_sums() {
    float peaks[4] = {};
    SB_UNROLL
    for (int m = 0; m < M; ++m) {
      SB_UNROLL
      for (int r = 0; r < 2 * N; ++r) {
        SB_UNROLL
        for (int i = 0; i < 4; ++i)
          peaks[i] = larger_size(peaks[i], bit_cast<float>(upper_half(sums_[m][r][i])));
      }
    }
    const float peak =
        larger_size(larger_size(peaks[0], peaks[1]), larger_size(peaks[2], peaks[3]));
    drift_ = fused(real_of(i64(bit_cast<u32>(peak) + 1) << 32), kStretch * kLoss, drift_);
  }

  SB_INLINE void find_norms() {
    Measured& measured = shared_.measured;
    Extremes many = measured.extremes[0][0], few = measured.extremes[1][0];
    SB_UNROLL
    for (int w = 1; w < kWarps; ++w)
      many.merge(measured.extremes[0][w]), few.merge(measured.extremes[1][w]);
    const double root_of_length = root(float(end_ - begin_));
    SB_NO_UNROLL
    for (int line = threadIdx.x; line < kLines; line += kThreads) {
      float squares = 0;
      SB_UNROLL
      for (int slot = 0; slot < kSlots; ++slot) squares += measured.squares[line][slot];
      // The second bound serves where the squares leave float32's range.
      const double most = root_of_length * bit_cast<float>((line < Many ? many : few).largest);
      measured.norms[line] = lesser<double>(most, root(squares)) * (1 + 0x1p-20);
    }
    exact_size_ = power_of_two(many.unit_exponent + few.unit_exponent + 52);
  }

  // Bounds a sum's error, and two more roundings of it. `size` is the product of its lines' norms.
  SB_INLINE double radius(double size) const {
    const double by_stretches = fused(size, (kStretch + 2) * kLoss, drift_);
    return lesser(by_stretches, size * (size <= exact_size_ ? 0 : (end_ - begin_ + 2) * kLoss));
  }

  SB_INLINE void store_splits() const {
    double norms[4 * M];
    SB_UNROLL
    for (int e = 0; e < 4 * M; ++e) norms[e] = shared_.measured.norms[many_line(e / 4, e % 4)];
    SB_UNROLL
    for (int r = 0; r < 2 * N; ++r) {
      if (few_line(r) >= few_) continue;
      const SplitSums sums(b_, p_, split_, output(many_line(0, 0), few_line(r)));
      const double norm = shared_.measured.norms[Many + few_line(r)];
      SB_UNROLL
      for (int e = 0; e < 4 * M; ++e) {
        const int many = many_line(e / 4, e % 4);
        sums.store(many - many_line(0, 0), {sums_[e / 4][r][e % 4], radius(norms[e] * norm)},
                   many < many_);
      }
    }
  }

  // Tries only the bound by stretches. Returns the marks of the sums that it leaves open.
  SB_INLINE u64 store_quickly() const {
    double norms[4 * M];
    u32 outs[4 * M];
    SB_UNROLL
    for (int e = 0; e < 4 * M; ++e) {
      norms[e] = shared_.measured.norms[many_line(e / 4, e % 4)];
      outs[e] = shared_.spots[many_line(e / 4, e % 4)].out;
    }
    u64 open = 0;
    SB_UNROLL
    for (int r = 0; r < 2 * N; ++r) {
      char* out = element(b_.out, shared_.spots[Many + few_line(r)].out - shared_.spots[0].out);
      const double factor = shared_.measured.norms[Many + few_line(r)] * ((kStretch + 2) * kLoss);
      const double addend = bias(few_line(r)),
                   rest = add_scaled(drift_, magnitude(addend), 0x1p-51);
      SB_UNROLL
      for (int e = 0; e < 4 * M; ++e) {
        const Interval<double> sum = {sums_[e / 4][r][e % 4] + addend,
                                      fused(norms[e], factor, rest)};
        const Settled result = settle_interval(SB_ELEMENT, sum);
        if (many_line(e / 4, e % 4) < many_ && few_line(r) < few_)
          store_result(out, outs[e], result.bits);
        if (!result.settled) open |= u64(1) << (4 * M * r + e);
      }
    }
    return open;
  }

  SB_INLINE void store_closely(u64 open) const {
    volatile double kept[8 * M * N];  // in memory, where an index may vary
    SB_UNROLL
    for (int r = 0; r < 2 * N; ++r) {
      SB_UNROLL
      for (int e = 0; e < 4 * M; ++e) kept[4 * M * r + e] = sums_[e / 4][r][e % 4];
    }
    for_each_marked(open, [&](int bit, int many, int few) {
      const double* norms = shared_.measured.norms;
      Interval<double> sum = {kept[bit], radius(norms[many] * norms[Many + few])};
      sum.add(bias(few));
      store_or_list(b_, p_, output(many, few), out_offset(many, few), sum);
    });
  }

  // Bit 4 M r + e of the marks stands for sums_[e / 4][r][e % 4].
  template <class Visit>
  SB_INLINE void for_each_marked(u64 marks, Visit visit) const {
    SB_NO_UNROLL
    for (; marks != 0; marks &= marks - 1) {
      const int bit = 63 - leading_zeros(marks & (0 - marks));
      const int many = many_line(bit / 4 % M, bit % 4), few = few_line(bit / (4 * M));
      if (many < many_ && few < few_) visit(bit, many, few);
    }
  }

  const Buffers& b_;
  const Convolution& p_;
  Shared& shared_;
  u32 split_, first_, begin_, end_;  // first_ numbers the first output; the last two, terms
  int many_, few_;                   // lines that exist
  double sums_[M][2 * N][4] = {};
  double drift_ = 0;   // the error that comes of the sums with which the stretches start
  double exact_size_;  // up to which the product of its lines' norms shows a sum to be exact
};

}  // namespace sb
