// The butterflies of the Fourier transform, as docs/fft.md defines them. Every rounding here is
// frozen. V is float, double or, on the CPU, a vector of either, and T is its element.
#pragma once

#include "arith/complex.h"

namespace sb::fft {

template <class V, class T>
SB_INLINE V spread(T x) {
  return x - V{};
}
template <class V, class T>
SB_INLINE Complex<V> spread(const Complex<T>& x) {
  return {spread<V>(x.re), spread<V>(x.im)};
}

// Subtracting leaves no negative zero in the transform of real data.
template <class V>
SB_INLINE Complex<V> conjugate(const Complex<V>& x) {
  return {x.re, V{} - x.im};
}

template <class V>
SB_INLINE Complex<V> times(const Complex<V>& x, const Complex<V>& w) {
  return {fused(x.re, w.re, -(x.im * w.im)), fused(x.im, w.re, x.re * w.im)};
}

// sin(pi / 4), sin(pi / 8) and cot(pi / 8), correctly rounded; converting them to float keeps that.
// The oracle takes its own from MPFR.
constexpr double kSinEighth = 0x1.6a09e667f3bcdp-1, kSinSixteenth = 0x1.87de2a6aea963p-2;
constexpr double kCotSixteenth = 0x1.3504f333f9de6p+1;

// even +- odd w^turn, for w = e^(-2 pi i / 16). With one part factored out of the root, the
// product's last rounding falls together with the sum's (Linzer and Feig). That part is the sine,
// as in both types the error of that root's modulus then offsets the error of sin(pi / 4).
template <class T, class V>
SB_INLINE void combine(Complex<V> even, Complex<V> odd, int turn, Complex<V>& sum,
                       Complex<V>& difference) {
  if (turn >= 7) {
    odd = {-odd.re, -odd.im}, turn -= 8;
  } else if (turn >= 3) {
    odd = {odd.im, -odd.re}, turn -= 4;
  }
  if (turn == 0) {
    sum = even + odd, difference = even - odd;
    return;
  }
  const V sine = spread<V>(T(turn == 2 ? kSinEighth : turn * kSinSixteenth));
  const V cotangent = spread<V>(T(turn * kCotSixteenth));
  const V re = turn == 2 ? odd.re + odd.im : fused(cotangent, odd.re, odd.im);
  const V im = turn == 2 ? odd.im - odd.re : fused(cotangent, odd.im, -odd.re);
  sum = {fused(sine, re, even.re), fused(sine, im, even.im)};
  difference = {fused(-sine, re, even.re), fused(-sine, im, even.im)};
}

// The transform of x[0], x[Step], ... into y, for a Radix of 1, 2, 4, 8 or 16.
template <int Radix, int Step, class T, class V>
SB_INLINE void even_butterfly(const Complex<V>* x, Complex<V>* y) {
  if constexpr (Radix == 1) {
    y[0] = x[0];
  } else {
    even_butterfly<Radix / 2, 2 * Step, T>(x, y);
    even_butterfly<Radix / 2, 2 * Step, T>(x + Step, y + Radix / 2);
    SB_UNROLL
    for (int k = 0; k < Radix / 2; ++k)
      combine<T>(y[k], y[k + Radix / 2], 16 / Radix * k, y[k], y[k + Radix / 2]);
  }
}

// Terms that one chain of fused multiply-adds takes. Short chains keep large primes accurate.
constexpr int kChain = 8;

template <class V>
struct Mirrored {
  Complex<V> low, high;
};

// Outputs k and radix - k of an odd butterfly; for k = 0, only `low`. For 0 < j < radix / 2,
// term(j) is x[j] + x[radix - j] and term(radix - j) is their difference; term(0) is x[0].
template <class V, class T, class Term>
SB_INLINE Mirrored<V> odd_outputs(int radix, int k, const Complex<T>* roots, Term term) {
  Complex<V> even = {}, odd = {};
  int turn = 0;
  const auto next_root = [&]() {
    turn += turn + k < radix ? k : k - radix;
    return spread<V>(roots[turn]);
  };
  for (int first = 1; first <= radix / 2; first += kChain) {
    Complex<V> w = next_root(), s = term(first), d = term(radix - first);
    Complex<V> a = {w.re * s.re, w.re * s.im}, b = {w.im * d.re, w.im * d.im};
    if (first == 1) a = {fused(w.re, s.re, term(0).re), fused(w.re, s.im, term(0).im)};
    for (int j = first + 1; j < first + kChain && j <= radix / 2; ++j) {
      w = next_root(), s = term(j), d = term(radix - j);
      a = {fused(w.re, s.re, a.re), fused(w.re, s.im, a.im)};
      b = {fused(w.im, d.re, b.re), fused(w.im, d.im, b.im)};
    }
    even = first == 1 ? a : even + a, odd = first == 1 ? b : odd + b;
  }
  if (k == 0) return {even, even};
  return {{even.re - odd.im, even.im + odd.re}, {even.re + odd.im, even.im - odd.re}};
}

// A butterfly that fits the registers. An odd one needs the roots of its radix, and spoils x.
template <int Radix, class T, class V>
SB_INLINE void butterfly(Complex<V> (&x)[Radix], Complex<V> (&y)[Radix], const Complex<T>* roots) {
  if constexpr (Radix % 2 == 0) {
    even_butterfly<Radix, 1, T>(x, y);
  } else {
    y[0] = x[0];
    SB_UNROLL
    for (int j = 1; j <= Radix / 2; ++j) {
      const Complex<V> a = x[j], b = x[Radix - j];
      x[j] = a + b, x[Radix - j] = a - b;
      y[0] = y[0] + x[j];  // the chain for k = 0, whose cosines are 1
    }
    SB_UNROLL
    for (int k = 1; k <= Radix / 2; ++k) {
      const Mirrored<V> pair = odd_outputs<V>(Radix, k, roots, [&](int j) { return x[j]; });
      y[k] = pair.low, y[Radix - k] = pair.high;
    }
  }
}

// What links elements k and m - k of a real transform of length 2 m with the complex one of length
// m, in both directions. `root` is e^(-2 pi i k / (2 m)), with k <= m / 2, where the factor is
// small.
template <class T, class V>
SB_INLINE Mirrored<V> real_butterfly(const Complex<V>& low, const Complex<V>& high,
                                     const Complex<T>& root) {
  const Complex<T> factor = {T(0.5) + T(0.5) * root.im, T(-0.5) * root.re};
  const Complex<V> mirror = conjugate(high), shift = times(low - mirror, spread<V>(factor));
  return {mirror + shift, low - shift};
}

}  // namespace sb::fft
