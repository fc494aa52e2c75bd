// Elementwise arithmetic with a complex result. SB_ELEMENT is the type of every part of the
// operands and of the result, or kAny. A thread takes one element.
#include "cuda/grid.h"
#include "jobs/complex.h"

using namespace sb;

SB_KERNEL(complex_elementwise, ComplexElementwise, kBlock) {
  const i64 element = thread_index();
  if (element >= p.count) return;
  const Offsets at = locate(p.axes, p.rank, element);
  store_parts(type_or<SB_ELEMENT>(p.type), b.out + at.out,
              apply_complex<SB_ELEMENT>(p, load_operands<SB_ELEMENT>(b, p, at)));
}
