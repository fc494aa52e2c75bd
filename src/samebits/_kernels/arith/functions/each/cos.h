// The cosine.
#pragma once

#include "arith/functions/trigonometric.h"

namespace sb {

using Cos = Sinusoid<true>;

}  // namespace sb
