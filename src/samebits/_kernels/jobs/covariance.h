// The transposed factor L of each covariance matrix A, with L L' = A. An item is a
// matrix. docs/random.md states the recurrence: one fma a term, in the order k = 0, 1, 2, ...
//
// Cholesky's recurrence is stable whenever it ends. On a singular matrix its pivots are noise, so
// it then starts again with diagonal pivoting (Higham, "Analysis of the Cholesky decomposition of a
// semi-definite matrix", 1990), and what is left over shows whether A was semidefinite.
#pragma once

#include "arith/settle.h"
#include "jobs/layout.h"

namespace sb {

// _plans/work/draw.py describes each field.
struct Covariance {
  i64 type, matrix_type, order, row_stride, column_stride, count, share, checks;
  double tolerance;
  i64 rank;
  Axis axes[kMaxAxes];

  SB_INLINE i64 items() const { return count; }
};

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
  double* variances;       // negative once that row has been a pivot

  SB_INLINE Factoriser(const Buffers& b, const Covariance& p, i64 item, i64 slot, Team team)
      : b(b),
        p(p),
        team(team),
        n(p.order),
        item(item),
        matrix(b.in[0] + locate(p.axes, p.rank, item).x),
        columns(b.scratch<double>(0) + slot * n * (n + 2)),
        rest(columns + n * n),
        variances(rest + n) {}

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
  SB_INLINE double noise() const { return double(n) * 0x1p-50; }

  SB_INLINE void require_small(double error, i64 i, i64 j, double tolerance) const {
    if (!p.checks || magnitude(error) <= tolerance * (root(stored(i, i)) * root(stored(j, j))))
      return;
    set_flag(b.fault, kBadParameters);
  }

  SB_INLINE void check_entries() const {
    for_own_rows([&](i64 i) {
      for (i64 j = 0; j <= i; ++j) {
        if (!is_finite(stored(i, j)) || !is_finite(stored(j, i))) set_flag(b.fault, kBadParameters);
        require_small(stored(i, j) - stored(j, i), i, j, p.tolerance);
      }
    });
  }

  // The first row with the greatest share of its variance left.
  SB_INLINE i64 best_pivot() const {
    i64 best = 0;
    double most = 0;
    for (i64 i = 0; i < n; ++i) {
      if (variances[i] > 0 && rest[i] / variances[i] > most)
        best = i, most = rest[i] / variances[i];
    }
    return best;
  }

  // Returns the number of columns, which end at a pivot with at most `cut` of its variance left.
  SB_INLINE i64 factorise(bool pivots, double cut) const {
    team.wait();
    for_own_rows([&](i64 i) { rest[i] = variances[i] = stored(i, i); });
    for (i64 k = 0; k < n; ++k) {
      team.wait();
      const i64 pivot = pivots ? best_pivot() : k;
      if (!(variances[pivot] > 0 && rest[pivot] > cut * variances[pivot])) return k;
      const double diagonal = root(rest[pivot]);
      team.wait();
      double* __restrict column = columns + k * n;
      for_own_rows([&](i64 i) { column[i] = entry(i, pivot); });
      for (i64 m = 0; m < k; ++m) {
        const double* earlier = columns + m * n;
        const double factor = -earlier[pivot];
        for_own_rows([&](i64 i) { column[i] = fused(earlier[i], factor, column[i]); },
                     pivots ? 0 : k);
      }
      for_own_rows([&](i64 i) {
        column[i] = i == pivot ? diagonal : variances[i] < 0 ? 0 : column[i] / diagonal;
        rest[i] = fused(-column[i], column[i], rest[i]);
        if (i == pivot) variances[i] = -1;
      });
    }
    team.wait();
    return n;
  }

  SB_INLINE void check_remainder(i64 rank, double tolerance) const {
    for_own_rows([&](i64 i) {
      for (i64 j = 0; j <= i; ++j) {
        if (variances[i] < 0 || variances[j] < 0) continue;
        double left = stored(i, j);
        for (i64 m = 0; m < rank; ++m) left = fused(-columns[m * n + i], columns[m * n + j], left);
        require_small(left, i, j, tolerance);
      }
    });
  }

  SB_INLINE void run() const {
    check_entries();
    i64 rank = 0;
    SB_NO_UNROLL
    for (int pivots = 0; pivots < 2 && rank < n; ++pivots) {
      rank = factorise(pivots, pivots ? noise() + 4 * p.tolerance * p.tolerance : noise());
    }
    if (rank < n && p.checks) check_remainder(rank, p.tolerance + noise());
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
