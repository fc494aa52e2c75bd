// A fused product of one narrow element type (SB_ELEMENT) with few rows, which memory bounds. A
// block shares one tile, and reads whole vectors along the lines. It needs both operands to lie
// that way, and a whole number of vectors in each line.
#include "cuda/refine.h"

using namespace sb;

constexpr int kLoads = 2;  // vectors of each line that a lane has in flight
constexpr int kStepTerms = 4 * kLoads * kVectorTerms;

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
  bool adds = false;
  SB_NO_UNROLL
  do {
    double sum[2][4] = {};
    SB_NO_UNROLL
    for (int done = 0; done < int(p.chain) && left > 0; done += kStepTerms) {
      Vector raw[kLoads][5];
      SB_UNROLL
      for (int h = 0; h < kLoads; ++h) {
        const bool present = (4 * h + seat.quarter) * kVectorTerms < left;
        const int at = 4 * h * sizeof(Vector);
        SB_UNROLL
        for (int i = 0; i < 4; ++i) raw[h][i] = present ? stream_vector(from[i] + at) : Vector{};
        raw[h][4] = present ? read<Vector>(from[4] + at) : Vector{};
      }
      issue_loads();
      left -= tile.warps * kStepTerms;
      SB_UNROLL
      for (int i = 0; i < 5; ++i) from[i] += tile.warps * kStepTerms * kElementBytes;
      SB_UNROLL
      for (int k = 0; k < kLoads * kVectorQuads; ++k) {
        const auto quad = [&](int i) { return raw[k / kVectorQuads][i].quad[k % kVectorQuads]; };
        const Quad many[4] = {quad(0), quad(1), quad(2), quad(3)}, few[1] = {quad(4)};
        float x[4][4], y[4][1];
        unpack(many, false, x), unpack(few, false, y);
        add_patch<1>(sum, x, y, measures);
      }
    }
    hand_over(sum, tile.own(), adds);
    adds = true;
  } while (left > 0);
}

SB_COLD double sweep_unaligned(const Buffers& b, const Fused& p, Tile<1> tile) {
  return sweep_and_measure(b, p, tile);
}

SB_KERNEL(streamed_tiles, Fused, kBlock, 2) {
  __shared__ Board<1> boards[kBlock / kWarp];
  const BlockPlace block(p);
  Tile<1> tile =
      tile_at(p.reduction, boards, block.layer, i64(block.many) * kWarp, i64(block.few) * 8);
  tile.warp = int(threadIdx.x / kWarp), tile.warps = int(p.team_warps);
  const BlockOperands in(b, p.reduction, tile.at, 0);
  double exact_size;
  if (are_aligned(in)) {
    Measures<1> measures(false);
    stream(p, in, tile, measures);
    exact_size = measures.publish(tile);
  } else {
    exact_size = sweep_unaligned(b, p, tile);
  }
  finish_tile(b, p, tile, exact_size);
}
