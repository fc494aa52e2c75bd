// A fused product of one narrow element type (SB_ELEMENT) with few rows, which memory bounds. A
// block shares one tile, and reads whole vectors along the lines. It needs both operands to lie
// that way, and a whole number of vectors in each line.
#include "cuda/refine.h"

using namespace sb;

#ifndef SB_AHEAD
#define SB_AHEAD 2
#endif
#ifndef SB_BLOCKS
#define SB_BLOCKS 2
#endif
#ifndef SB_WARPS
#define SB_WARPS 8
#endif
constexpr int kWarps = SB_WARPS;
constexpr int kAhead = SB_AHEAD;  // vectors of each line that a lane has in flight
constexpr int kQuads = 16 / sizeof(Quad), kVectorTerms = 4 * kQuads;
constexpr int kStepTerms = 4 * kAhead * kVectorTerms;

struct alignas(16) Vector {
  Quad quad[kQuads];
};

SB_INLINE Vector load_vector(const char* from, bool once) {
#if SB_HINT
  if (once) {
  Vector v; u32* w = (u32*)&v;
  asm volatile("ld.global.nc.L1::no_allocate.L2::256B.v4.u32 {%0,%1,%2,%3}, [%4];" : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "l"(from));
  return v;
  }
#endif
  return read<Vector>(from);
}

SB_INLINE void stream(const Fused& p, const BlockOperands& in, const Tile<1>& tile,
                      Measures<1>& measures) {
  const Seat seat;
  const int first = tile.warp * kStepTerms + seat.quarter * kVectorTerms;
  const auto line = [&](const Operand& operand, int index, int count) {  // past the end, the last
    return operand.first + lesser(index, count - 1) * operand.line_step + first * kElementBytes;
  };
  const char* from[5];  // four of the many, and one of the few
  SB_UNROLL
  for (int i = 0; i < 4; ++i) from[i] = line(in.many, 4 * seat.group + i, tile.many);
  from[4] = line(in.few, seat.group, tile.few);
  int left = tile.length - tile.warp * kStepTerms;
  Vector raw[kAhead][5];
  const auto fetch = [&](int h) {
    const bool present = (4 * h + seat.quarter) * kVectorTerms < left;
    SB_UNROLL
    for (int i = 0; i < 5; ++i)
      raw[h][i] = present ? load_vector(from[i] + 4 * h * sizeof(Vector), i < 4) : Vector{};
  };
#if !SB_SIMPLE
  SB_UNROLL
  for (int h = 0; h < kAhead; ++h) fetch(h);
#endif

  bool adds = false;
  SB_NO_UNROLL
  do {
    double sum[2][4] = {};
    SB_NO_UNROLL
    for (int done = 0; done < int(p.chain) && left > 0; done += kStepTerms) {
#if SB_SIMPLE
      SB_UNROLL
      for (int h = 0; h < kAhead; ++h) fetch(h);
#if SB_PREFETCH
      if (left > kWarps * kStepTerms) {
        const char* q = seat.quarter == 0 ? from[0] : seat.quarter == 1 ? from[1] : seat.quarter == 2 ? from[2] : from[3];
        asm volatile("prefetch.global.L2 [%0];" ::"l"(q + kWarps * kStepTerms * kElementBytes));
      }
#endif
      issue_loads();
#endif
      left -= kWarps * kStepTerms;
      SB_UNROLL
      for (int i = 0; i < 5; ++i) from[i] += kWarps * kStepTerms * kElementBytes;
      SB_UNROLL
      for (int h = 0; h < kAhead; ++h) {
        SB_UNROLL
        for (int j = 0; j < kQuads; ++j) {
          const Quad many[4] = {raw[h][0].quad[j], raw[h][1].quad[j], raw[h][2].quad[j], raw[h][3].quad[j]};
          const Quad few[1] = {raw[h][4].quad[j]};
          float x[4][4], y[4][1];
          unpack(many, false, x), unpack(few, false, y);
          add_patch<1>(sum, x, y, measures);
        }
#if !SB_SIMPLE
#if SB_FENCE
        issue_loads();
#endif
        fetch(h);
#if SB_FENCE
        issue_loads();
#endif
#endif
      }
    }
    hand_over(sum, tile.own(), adds);
    adds = true;
  } while (left > 0);
}

SB_COLD double sweep_unaligned(const Buffers& b, const Fused& p, Tile<1> tile) {
  return sweep_and_measure(b, p, tile);
}

SB_KERNEL(streamed_tiles, Fused, kWarps * kWarp, SB_BLOCKS) {
  __shared__ Board<1> boards[kWarps];
  const BlockPlace block(p);
  Tile<1> tile = tile_at(p.reduction, boards, block.layer, i64(block.many) * kWarp, i64(block.few) * 8);
  tile.warp = int(threadIdx.x / kWarp), tile.warps = kWarps;
  const BlockOperands in(b, p.reduction, tile.at, 0);
  const u64 addresses = reinterpret_cast<u64>(in.many.first) | reinterpret_cast<u64>(in.few.first);
  double exact_size;
  if (addresses % sizeof(Vector) == 0) {
    Measures<1> measures(false);
    stream(p, in, tile, measures);
    exact_size = measures.publish(tile);
  } else {
    exact_size = sweep_unaligned(b, p, tile);
  }
  finish_tile(b, p, tile, exact_size);
}
