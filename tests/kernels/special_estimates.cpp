// The estimates of the special functions, before they are rounded.
#include "arith/special/estimates.h"

using namespace sb::special;

extern "C" {
double bound() { return Estimated::kRoughError; }
double estimate_gammaln(double x) { return RoughGammaln::rough(x); }
double estimate_digamma(double x) { return RoughDigamma::rough(x); }
double estimate_polygamma(double n, double x) { return RoughPolygamma::rough(n, x); }
double estimate_zeta(double s, double q) { return RoughHurwitzZeta::rough(s, q); }
double estimate_ndtr(double x) { return RoughNdtr::rough(x); }
double estimate_log_ndtr(double x) { return RoughLogNdtr::rough(x); }
}
