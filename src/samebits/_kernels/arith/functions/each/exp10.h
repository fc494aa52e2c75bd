// 10^x.
#pragma once

#include "arith/functions/fixed_base.h"

namespace sb {

using Exp10 = PowerOf<10>;

}  // namespace sb
