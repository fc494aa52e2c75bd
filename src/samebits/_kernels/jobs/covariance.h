// The transposed factor L of each covariance matrix A, with L L' = A. An item is a
// matrix. docs/random.md states the recurrence: one fma a term, in the order k = 0, 1, 2, ...
//
// Cholesky's recurrence is stable whenever it ends. On a singular matrix its pivots are noise, so
// it then starts again with diagonal pivoting (Higham, "Analysis of the Cholesky decomposition of a
// semi-definite matrix", 1990), and what is left over shows whether A was semidefinite. Rows are
// first measured by their own variances, which suits any mix of units. If that fails, some
// variances are themselves noise, and all are measured by the greatest.
#pragma once

#include "arith/settle.h"
#include "jobs/layout.h"

namespace sb {

// _plans.work.draw describes each field.
struct Covariance {
  i64 type, matrix_type, order, row_stride, column_stride, count, share, checks;
  double tolerance;
  i64 rank;
  Axis axes[kMaxAxes];

  SB_INLINE i64 items() const { return count; }
};

enum class Pivots { kNone, kByOwnVariance, kByGreatestVariance };

struct Alone {
  static constexpr int kSize = 1, index = 0;

  SB_INLINE void wait() const {}
};

// A team has kSize threads, each with its `index`, and they meet in wait(). A thread writes only
// its own rows, and all take the same branches.
template <class Team>
struct Factoriser {
  const Buffers& b;
  const Covariance& p;
  Team team;
  i64 n, item;
  const char* matrix;
  double *columns, *rest;  // of L; and the part of each variance that they do not yet explain
  double* measures;        // negative once that row has been a pivot
  i64* misfit;             // whether the remainder is too large
  double greatest = 0;     // of the variances

  SB_INLINE Factoriser(const Buffers& b, const Covariance& p, i64 item, i64 slot, Team team)
      : b(b),
        p(p),
        team(team),
        n(p.order),
        item(item),
        matrix(b.in[0] + locate(p.axes, p.rank, item).x),
        columns(b.scratch<double>(0) + slot * (n + 1) * (n + 1)),
        rest(columns + n * n),
        measures(rest + n),
        misfit(reinterpret_cast<i64*>(measures + n)) {
    for (i64 i = 0; i < n; ++i) greatest = greater(variance(i), greatest);
  }

  template <class Visit>
  SB_INLINE void for_own_rows(Visit visit, i64 first = 0) const {
    for (i64 i = first / Team::kSize * Team::kSize + team.index; i < n; i += Team::kSize) visit(i);
  }
  SB_INLINE double stored(i64 i, i64 j) const {
    const int type = int(p.matrix_type);
    return to_nearest_double(type,
                             load_bits(type, matrix + i * p.row_stride + j * p.column_stride));
  }
  SB_INLINE double entry(i64 i, i64 j) const { return stored(greater(i, j), lesser(i, j)); }
  SB_INLINE double variance(i64 i) const { return greater(stored(i, i), 0.); }
  SB_INLINE double noise() const { return double(n) * 0x1p-50; }

  SB_INLINE bool is_small(double error, i64 i, i64 j) const {
    const double floor =
        (lesser(p.tolerance, 256 * p.tolerance * p.tolerance) + noise()) * greatest;
    return magnitude(error) <= p.tolerance * (root(variance(i)) * root(variance(j))) + floor;
  }

  SB_INLINE void check_entries() const {
    for_own_rows([&](i64 i) {
      for (i64 j = 0; j <= i; ++j) {
        const double below = stored(i, j), above = stored(j, i);
        const bool is_lopsided = p.checks && below != above && !is_small(below - above, i, j);
        if (!is_finite(below) || !is_finite(above) || is_lopsided)
          set_flag(b.fault, kBadParameters);
      }
    });
  }

  // The first row with the greatest share of its measure left.
  SB_INLINE i64 best_pivot() const {
    i64 best = 0;
    double most = 0;
    for (i64 i = 0; i < n; ++i) {
      if (measures[i] > 0 && rest[i] / measures[i] > most) best = i, most = rest[i] / measures[i];
    }
    return best;
  }

  // Returns the number of columns, which end at a pivot that is noise.
  SB_INLINE i64 factorise(Pivots pivots) const {
    const bool is_plain = pivots == Pivots::kNone;
    const double cut = is_plain ? noise() : noise() + 4 * p.tolerance * p.tolerance;
    team.wait();
    if (team.index == 0) *misfit = 0;
    for_own_rows([&](i64 i) {
      rest[i] = stored(i, i);
      measures[i] = pivots == Pivots::kByGreatestVariance ? greatest : variance(i);
    });
    for (i64 k = 0; k < n; ++k) {
      team.wait();
      const i64 pivot = is_plain ? k : best_pivot();
      if (!(measures[pivot] > 0 && rest[pivot] > cut * measures[pivot])) return k;
      const double diagonal = root(rest[pivot]);
      team.wait();
      double* __restrict column = columns + k * n;
      for_own_rows([&](i64 i) { column[i] = entry(i, pivot); });
      for (i64 m = 0; m < k; ++m) {
        const double* earlier = columns + m * n;
        const double factor = -earlier[pivot];
        for_own_rows([&](i64 i) { column[i] = fused(earlier[i], factor, column[i]); },
                     is_plain ? k : 0);
      }
      for_own_rows([&](i64 i) {
        column[i] = i == pivot ? diagonal : measures[i] < 0 ? 0 : column[i] / diagonal;
        rest[i] = fused(-column[i], column[i], rest[i]);
        if (i == pivot) measures[i] = -1;
      });
    }
    team.wait();
    return n;
  }

  SB_INLINE bool is_remainder_small(i64 rank) const {
    for_own_rows([&](i64 i) {
      for (i64 j = 0; j <= i; ++j) {
        if (measures[i] < 0 || measures[j] < 0) continue;
        double left = stored(i, j);
        for (i64 m = 0; m < rank; ++m) left = fused(-columns[m * n + i], columns[m * n + j], left);
        if (!is_small(left, i, j)) set_flag(misfit, 1);
      }
    });
    team.wait();
    return *misfit == 0;
  }

  SB_INLINE void run() const {
    check_entries();
    i64 rank = 0;
    bool fits = false;
    SB_NO_UNROLL
    for (int pass = 0; pass <= int(Pivots::kByGreatestVariance) && !fits; ++pass) {
      rank = factorise(Pivots(pass));
      fits = rank == n || (Pivots(pass) != Pivots::kNone && is_remainder_small(rank));
    }
    if (!fits && p.checks) set_flag(b.fault, kBadParameters);
    const int type = int(p.type);
    for (i64 k = 0; k < n; ++k) {
      for_own_rows([&](i64 i) {
        const u64 bits = k < rank ? round_double(type, columns[k * n + i]) : 0;
        store_bits(type, b.out + ((item * n + k) * n + i) * size_of(type), bits);
      });
    }
  }
};

}  // namespace sb
