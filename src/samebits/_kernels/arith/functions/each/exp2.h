// 2^x.
#pragma once

#include "arith/functions/fixed_base.h"

namespace sb {

using Exp2 = PowerOf<2>;

}  // namespace sb
