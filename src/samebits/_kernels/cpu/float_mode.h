// The thread's floating-point mode. XLA, PyTorch or any loaded library may have set it to flush
// subnormals or to round another way.
#pragma once

#include <cfenv>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

// Round to nearest, subnormals kept and traps off, from enter() until leave().
class FloatMode {
 public:
#if defined(__x86_64__)
  void enter() {
    saved_ = _mm_getcsr();
    _mm_setcsr(0x1f80);
  }
  void leave() const { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = 0;
#else
  void enter() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  void leave() const { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
#endif
};

struct ScopedFloatMode : FloatMode {
  ScopedFloatMode() { enter(); }
  ~ScopedFloatMode() { leave(); }
};
