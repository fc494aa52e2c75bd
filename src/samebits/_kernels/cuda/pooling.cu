// The gradient of max pooling, for one narrow element type (SB_ELEMENT). Each element of x looks at
// the windows that cover it, and adds up the gradients of those that chose it.
#include "cuda/walk.h"

namespace sb {

struct PoolAxis {
  Digit stride;  // its x and kernel step through the gradients and the indices
  i64 size, places, code_shift, code_mask;

  SB_INLINE u32 position(u32 code) const { return code >> u32(code_shift) & u32(code_mask); }
  SB_INLINE u32 strides_in(u32 length) const {
    return u32(stride.extent) > 1 ? stride.quotient(length) : length;
  }
  // The windows that cover a position in the padded x start with the first and stop before the end.
  SB_INLINE u32 first(u32 at) const { return at < u32(size) ? 0 : strides_in(at - u32(size)) + 1; }
  SB_INLINE u32 end(u32 at) const { return lesser(strides_in(at) + 1, u32(places)); }
};

// An element's x and kernel lead to its plane of gradients and of indices, and its bias is its
// index. Elements are numbered as they are stored, so `out` is free to number the planes.
struct MaxPool {
  Walk elements, windows, plane;
  PoolAxis axes[3];
  i64 sums_exactly;
};

// What the indices hold that pooling never gives. Each plane has a flag for each.
enum Stray : int { kOutsideWindow, kOutsidePlane, kStrays };

SB_INLINE u8* flags_of(const Buffers& b, const Spot& at) {
  return b.scratch<u8>(i64(at.out) * kStrays);
}

template <class Add>
SB_INLINE void for_each_share(const Buffers& b, const MaxPool& p, const Spot& at, Add add) {
  const bool anywhere = flags_of(b, at)[kOutsideWindow];
  u32 first[3], end[3];
  SB_UNROLL
  for (int a = 0; a < 3; ++a) {
    const PoolAxis& axis = p.axes[a];
    first[a] = anywhere ? 0 : axis.first(axis.position(at.code));
    end[a] = anywhere ? u32(axis.places) : axis.end(axis.position(at.code));
  }
  const Digit &deep = p.axes[0].stride, &down = p.axes[1].stride, &across = p.axes[2].stride;
  SB_NO_UNROLL
  for (u32 i = first[0]; i < end[0]; ++i) {
    SB_NO_UNROLL
    for (u32 j = first[1]; j < end[1]; ++j) {
      SB_NO_UNROLL
      for (u32 k = first[2]; k < end[2]; ++k) {
        const u32 of_g = at.x + i * u32(deep.x) + j * u32(down.x) + k * u32(across.x);
        const int of_index =
            at.kernel + i * u32(deep.kernel) + j * u32(down.kernel) + k * u32(across.kernel);
        const u32 share = bits_at(b.in[kX], of_g);
        add(read<i64>(b.in[kY] + 8 * i64(of_index)) == at.bias ? share : 0);
      }
    }
  }
}

SB_COLD u32 add_exactly(const Buffers& b, const MaxPool& p, Spot at) {
  i64 words[kExactWords] = {};
  FixedPoint sum(words, 1, {kExactBase, kExactWords});
  for_each_share(b, p, at, [&](u32 share) { deposit<false>(sum, decode(SB_ELEMENT, share)); });
  return u32(round_sum(SB_ELEMENT, sum));
}

}  // namespace sb

using namespace sb;

SB_KERNEL(check_indices, MaxPool, kBlock) {
  if (thread_index() >= p.windows.count) return;
  const Spot window = p.windows.at<5>(u32(thread_index()));
  const i64 index = read<i64>(b.in[kY] + 8 * i64(int(window.kernel)));
  if (u64(index) >= u64(p.plane.count)) return set_flag(flags_of(b, window) + kOutsidePlane, 1);
  const u32 chosen = p.plane.at<3>(u32(index)).code;
  SB_UNROLL
  for (const PoolAxis& axis : p.axes) {
    if (axis.position(chosen) - axis.position(window.code) >= u32(axis.size))
      set_flag(flags_of(b, window) + kOutsideWindow, 1);
  }
}

SB_KERNEL(gather_shares, MaxPool, kBlock) {
  if (thread_index() >= p.elements.count) return;
  const Spot at = p.elements.at<5>(u32(thread_index()));
  Enclosure sum = {};
  for_each_share(b, p, at, [&](u32 share) { sum.merge({widen(share), widen(share)}); });
  u32 bits = settled_bits(interval_of(sum));
  if (bits == kOpen || p.sums_exactly) bits = add_exactly(b, p, at);
  if (flags_of(b, at)[kOutsidePlane]) bits = u32(FloatFormat(SB_ELEMENT).nan());
  store_result(b.out, u32(thread_index()), bits);
}
