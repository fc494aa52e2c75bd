// Arrays of independent draws. A thread takes p.share items. Each distribution has a kernel for
// common parameters, and one for parameters that vary.
#include "cuda/grid.h"
#include "jobs/fill.h"

using namespace sb;

template <class Element, int N>
struct alignas(N * sizeof(Element)) Packed {
  Element element[N];
};

template <class Element, class Word, int N>
SB_INLINE void store_block(char* out, i64 first, const Word (&bits)[N], i64 count) {
  Packed<Element, N> packed;
  SB_UNROLL
  for (int k = 0; k < N; ++k) packed.element[k] = Element(bits[k]);
  char* to = out + first * sizeof(Element);
  if (count >= N && (first & (N - 1)) == 0) return write(to, packed);
  SB_UNROLL
  for (int k = 0; k < N; ++k) {
    if (k < count) write(to + k * sizeof(Element), packed.element[k]);
  }
}

template <class Distribution>
SB_COLD Distribution distribution_of(const Buffers& b, const Fill& p, i64 element) {
  return p.distribution<Distribution>(b, locate(p.axes, p.rank, element));
}

template <class Distribution, bool Varying>
struct Filler {
  using Word = typename Distribution::Word;
  static constexpr int n = kWordsInBlock<Word>;
  const Buffers& b;
  const Fill& p;
  int type;
  Distribution distribution;

  // Stores up to `count` elements of a block, from element `first` of the array on.
  SB_INLINE void operator()(const Stream& stream, i64 position, Block<u32> block, i64 first,
                            i64 count) {
    Word bits[n];
    SB_UNROLL
    for (int pair = 0; pair < n; pair += 2) {
      const Word lead = word_of<Word>(block, pair);
      const auto variates = Distribution::variates(lead, word_of<Word>(block, pair + 1));
      SB_UNROLL
      for (int k = pair; k < pair + 2; ++k) {
        if (Varying && k < count) distribution = distribution_of<Distribution>(b, p, first + k);
        bits[k] = distribution.finish(type, k == pair ? variates.first : variates.second);
        if (distribution.is_rare(lead, word_of<Word>(block, k))) {
          bits[k] = Word(draw_slowly(distribution, type, stream, position * n + k));
        }
      }
    }
    if (size_of(type) == sizeof(Word)) return store_block<Word>(b.out, first, bits, count);
    if (size_of(type) == 1) return store_block<u8>(b.out, first, bits, count);
    if (size_of(type) == 2) return store_block<u16>(b.out, first, bits, count);
    store_block<u32>(b.out, first, bits, count);
  }
};

// Type is kAny where the kernel serves several.
template <class Distribution, int Type, bool Varying>
SB_INLINE void fill(const Buffers& b, const Fill& p) {
  constexpr int n = Filler<Distribution, Varying>::n;
  Filler<Distribution, Varying> filler = {b, p, type_or<Type>(p.type),
                                          p.distribution<Distribution>(b, {})};
  const Stream origin = p.source.origin(b, 0);
  Stream stream = p.source.open(b, 0, origin);
  const Range items = Range{0, p.items()}.piece(blockIdx.x, p.share * kBlock);
  i64 item = items.begin + threadIdx.x;
  // Whole blocks of the first row need no bookkeeping, which would cost half as much as Philox.
  if (!Varying && stream.forced_blocks == 0) {
    SB_NO_UNROLL
    for (const i64 end = lesser(items.end, p.row_length / n); item < end; item += kBlock) {
      filler(stream, item, stream.unforced_block(item), item * n, n);
    }
  }
  SB_NO_UNROLL
  for (; item < items.end; item += kBlock) {
    const Spot at(item, p.source.rows, p.row_blocks);
    if (p.source.rows > 1) stream = p.source.open(b, at.run, origin);
    const i64 in_row = at.position * n;
    filler(stream, at.position, stream.block(at.position), at.run * p.row_length + in_row,
           p.row_length - in_row);
  }
}

#if SB_ELEMENT >= 0
template <int Size>
struct WorkingType {
  using Real = float;
};
template <>
struct WorkingType<8> {
  using Real = double;
};
using Real = WorkingType<size_of(SB_ELEMENT)>::Real;

SB_KERNEL(uniform, Fill, kBlock) { fill<Uniform<Real>, SB_ELEMENT, false>(b, p); }
SB_KERNEL(uniform_varying, Fill, kBlock) { fill<Uniform<Real>, SB_ELEMENT, true>(b, p); }
SB_KERNEL(normal, Fill, kBlock) { fill<Normal<Real>, SB_ELEMENT, false>(b, p); }
SB_KERNEL(normal_varying, Fill, kBlock) { fill<Normal<Real>, SB_ELEMENT, true>(b, p); }
SB_KERNEL(exponential, Fill, kBlock) { fill<Exponential<Real>, SB_ELEMENT, false>(b, p); }
SB_KERNEL(exponential_varying, Fill, kBlock) { fill<Exponential<Real>, SB_ELEMENT, true>(b, p); }
#else
SB_KERNEL(integers, Fill, kBlock) { fill<Integers, kAny, false>(b, p); }
SB_KERNEL(integers_varying, Fill, kBlock) { fill<Integers, kAny, true>(b, p); }
SB_KERNEL(bernoulli, Fill, kBlock) { fill<Bernoulli, kBool, false>(b, p); }
SB_KERNEL(bernoulli_varying, Fill, kBlock) { fill<Bernoulli, kBool, true>(b, p); }
#endif
