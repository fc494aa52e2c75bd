// The Fourier transform's tasks. Each lane of a vector holds a line of its own, so that a line's
// arithmetic is the same at any width.
#pragma once

#include "cpu/fourier_bundle.h"

namespace sb::fft {

constexpr int kMostTogether = 8, kRowsAtOnce = 16;

template <int Radix, class T, class V>
SB_COLD void run_stage(const Buffers& b, const Stage& stage, int length, Complex<V>* tile,
                       [[maybe_unused]] Complex<V>* spare) {
  const int radix = Radix ? Radix : int(stage.radix), done = int(stage.done);
  const Complex<T>* const twiddles = table_at<Complex<T>>(b, stage.twiddles_at);
  const Complex<T>* const roots = table_at<Complex<T>>(b, stage.roots_at);
  for (Complex<V>* block = tile; block < tile + length; block += radix * done) {
    for (int k = 0; k < done; ++k) {
      const auto leg = [=](i64 j) -> Complex<V>& { return block[k + j * done]; };
      if constexpr (Radix > 0) {
        small_butterfly<Radix, V>(twiddles, roots, done, k, leg);
      } else {
        spare[0] = leg(0);
        for (int j = 1; j <= radix / 2; ++j) {
          const Mirrored<V> terms = odd_terms(twiddles, radix, done, k, j, leg(j), leg(radix - j));
          spare[j] = terms.low, spare[radix - j] = terms.high;
        }
        for (int j = 0; j <= radix / 2; ++j) {
          const Mirrored<V> pair = odd_outputs<V>(radix, j, roots, [=](int i) { return spare[i]; });
          leg(j) = pair.low;
          if (j > 0) leg(radix - j) = pair.high;
        }
      }
    }
  }
}

// Elements lie at their `places`, or in order where there are none.
template <class T, class V>
SB_COLD void run_step(const Buffers& b, const Step step, const Complex<V>* from,
                      const int* from_places, Complex<V>* to, const int* to_places) {
  for (i64 item = 0; item < step.items; ++item) {
    take_step<T, V>(
        b, step, item, [=](i64 j) { return from[from_places ? from_places[j] : j]; },
        [=](i64 j, const Complex<V>& x) { to[to_places ? to_places[j] : j] = x; });
  }
}

template <class T, class V>
SB_INLINE void transform_tile(const Buffers& b, const Pass& p, Complex<V>* tile,
                              Complex<V>* spare) {
  const int* const places = table_at<int>(b, p.places_at);
  const auto run_stages = [&](Complex<V>* data, Complex<V>* other) {
    for (int s = 0; s < p.stage_count; ++s) {
      with_radix(p.stages[s].radix, [&](auto radix) {
        run_stage<decltype(radix)::value, T>(b, p.stages[s], int(p.length), data, other);
      });
    }
  };
  for (const Step& step : p.before) run_step<T>(b, step, tile, places, tile, places);
  run_stages(tile, spare);
  if (p.filter.items > 0) {
    run_step<T>(b, p.filter, tile, nullptr, spare, places);
    run_stages(spare, tile);
    run_step<T>(b, p.after[0], spare, nullptr, tile, nullptr);
  }
  run_step<T>(b, p.after[1], tile, nullptr, tile, nullptr);
}

// A task's workspace has `together` tiles and a spare one. Several bundles move at once, so that
// a walk down columns uses more of each page that it visits.
template <class T, class V>
void pass_task(const Buffers& b, const Pass& p, i64 task) {
  constexpr int kWidth = Bundle<T, V>::kWidth;
  Complex<V>* const tiles = b.scratch<Complex<V>>(0) + task * (p.together + 1) * p.rows;
  const Range mine = Range{0, p.count}.piece(task, p.share);
  Bundle<T, V> bundles[kMostTogether];
  for (i64 first = mine.begin; first < mine.end; first += p.together * kWidth) {
    const int count = int(lesser(p.together, ceil_div(mine.end - first, kWidth)));
    const auto each_piece = [&](i64 rows, bool across, auto move) {
      const i64 at_once = across && count > 1 ? kRowsAtOnce : rows;
      for (i64 row = 0; row < rows; row += at_once) {
        for (int i = 0; i < count; ++i)
          move(bundles[i], Range{row, lesser(row + at_once, rows)}, tiles + i * p.rows);
      }
    };
    for (int i = 0; i < count; ++i) bundles[i] = {p, first + i * kWidth};
    each_piece(p.rows, p.across_source,
               [&](auto& bundle, Range rows, auto tile) { bundle.load(b, p, rows, tile); });
    for (int i = 0; i < count; ++i) {
      if (p.twist.highs > 0) bundles[i].twist(b, p, tiles + i * p.rows);
      transform_tile<T>(b, p, tiles + i * p.rows, tiles + p.together * p.rows);
    }
    each_piece(p.target.reals, p.across_target,
               [&](auto& bundle, Range rows, auto tile) { bundle.store(b, p, rows, tile); });
  }
}

// A task takes `share` items of each of a few lines.
constexpr int kSweptLines = 16;

template <class T>
void sweep_task(const Buffers& shared_buffers, const Sweep& shared, i64 task) {
  const Buffers b = shared_buffers;  // copies that no store can change stay in registers
  const Sweep p = shared;
  const i64 pieces = ceil_div(p.step.items, p.share);
  const Range lines = Range{0, p.count}.piece(task / pieces, kSweptLines);
  const Range items = Range{0, p.step.items}.piece(task % pieces, p.share);
  const i64 at_once = p.across ? kRowsAtOnce : items.size();
  for (i64 first = items.begin; first < items.end; first += at_once) {
    for (i64 line = lines.begin; line < lines.end; ++line) {
      const Offsets at = locate(shared.axes, p.rank, line);
      for (i64 j = first; j < lesser(first + at_once, items.end); ++j) sweep_item<T>(b, p, at, j);
    }
  }
}

template <class T>
void tables_task(const Buffers& b, const Tables& p, i64 task) {
  for (i64 item = task * p.share; item < (task + 1) * p.share; ++item) fill_entry<T>(b, p, item);
}

}  // namespace sb::fft
