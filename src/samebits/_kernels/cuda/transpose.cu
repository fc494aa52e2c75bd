// Copies an operand that lies across its result into the result's order, so that the elementwise
// kernel after it reads whole sectors. A block moves one tile of the first two axes through shared
// memory: it reads along the second axis, and writes along the first.
#include "cuda/grid.h"

namespace sb {

constexpr int kTileBits = 11;

// _plans/cuda/plan_transposes.py describes each field.
struct Transposition {
  i64 size, column_bits, across, down, rank;
  Axis axes[kMaxAxes];
};

// Needs at least eight columns in a tile. A word of padding spreads each column over the banks.
template <class Word>
SB_INLINE void move_tile(const Buffers& b, const Transposition& p, Word* tile) {
  constexpr int kEach = (1 << kTileBits) / kBlock;
  const int column_bits = int(p.column_bits), row_bits = kTileBits - column_bits;
  const int pitch = (1 << column_bits) + 1;
  const u32 band = blockIdx.x / u32(p.across), plane = band / u32(p.down);
  const i64 column = i64(blockIdx.x - band * u32(p.across)) << column_bits;
  const i64 row = i64(band - plane * u32(p.down)) << row_bits;
  const Offsets &along = p.axes[0].stride, &below = p.axes[1].stride;
  const Offsets start =
      advanced(advanced(locate(p.axes + 2, p.rank - 2, plane), along, column), below, row);
  const int columns = int(lesser<i64>(p.axes[0].extent - column, 1 << column_bits));
  const int rows = int(lesser<i64>(p.axes[1].extent - row, 1 << row_bits));

  // Past an edge a thread reads the edge again, so no branch keeps its loads apart.
  Word words[kEach];
  SB_UNROLL
  for (int i = 0; i < kEach; ++i) {
    const int index = i * kBlock + threadIdx.x;
    const int c = lesser(index >> row_bits, columns - 1);
    const int r = lesser(index & ((1 << row_bits) - 1), rows - 1);
    words[i] = read<Word>(b.in[0] + start.x + c * along.x + r * below.x);
  }
  SB_UNROLL
  for (int i = 0; i < kEach; ++i) {
    const int index = i * kBlock + threadIdx.x;
    tile[(index & ((1 << row_bits) - 1)) * pitch + (index >> row_bits)] = words[i];
  }
  __syncthreads();
  SB_UNROLL
  for (int i = 0; i < kEach; ++i) {
    const int index = i * kBlock + threadIdx.x;
    const int c = index & ((1 << column_bits) - 1), r = index >> column_bits;
    if (c < columns && r < rows)
      write(b.out + start.out + c * along.out + r * below.out, tile[r * pitch + c]);
  }
}

}  // namespace sb

using namespace sb;

SB_KERNEL(transpose, Transposition, kBlock) {
  __shared__ u64 tile[(1 << kTileBits) / 8 * 9];
  if (p.size == 8) return move_tile(b, p, tile);
  if (p.size == 4) return move_tile(b, p, reinterpret_cast<u32*>(tile));
  if (p.size == 2) return move_tile(b, p, reinterpret_cast<u16*>(tile));
  move_tile(b, p, reinterpret_cast<u8*>(tile));
}
