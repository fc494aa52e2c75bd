// The sine.
#pragma once

#include "arith/functions/trigonometric.h"

namespace sb {

using Sin = Sinusoid<false>;

}  // namespace sb
