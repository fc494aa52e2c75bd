// samebits._native: runs the launches that Python planned, with the GIL released.
#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <memory>

#include "arith/settle.h"
#include "cpu/float_mode.h"
#include "cpu/kernels.h"
#include "cpu/pool.h"
#include "cpu/signals.h"
#include "cpu/text_rows.h"
#include "jobs/layout.h"

namespace nb = nanobind;
using sb::i64;
using sb::u64;

namespace {

struct Level {
  std::string name;
  const CpuKernel* const* tables;
};

// The levels that this processor runs, slowest first.
std::vector<Level> levels() {
  std::vector<Level> found = {{"portable", Portable::kTables}};
#ifdef SB_X86_LEVELS
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2")) {
    return found;
  }
  found.push_back({"avx2", Avx2::kTables});
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    found.push_back({"avx512", Avx512::kTables});
  }
#endif
  return found;
}

const CpuKernel& find_kernel(const std::string& level, const std::string& name) {
  for (const Level& candidate : levels()) {
    if (candidate.name != level) continue;
    for (auto table = candidate.tables; *table; ++table) {
      for (const CpuKernel* k = *table; k->name; ++k) {
        if (k->name == name) return *k;
      }
    }
  }
  throw std::invalid_argument("no kernel " + name + " at SIMD level " + level);
}

// Zeroed workspace is a table that is written at random, which would miss the TLB on small pages.
void prefer_huge_pages([[maybe_unused]] char* memory, [[maybe_unused]] size_t size) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = 2 << 20;
  const size_t skipped = -reinterpret_cast<size_t>(memory) % kHugePage;
  if (size >= 2 * kHugePage) madvise(memory + skipped, size - skipped, MADV_HUGEPAGE);
#endif
}

class Job {
 public:
  using Planned = std::tuple<std::string, nb::bytes, i64, int>;

  Job(const std::string& level, const std::vector<Planned>& launches, size_t workspace,
      size_t zeroed, size_t zeroed_output)
      : workspace_(workspace), zeroed_(zeroed), zeroed_output_(zeroed_output) {
    for (const auto& [name, parameters, tasks, threads] : launches) {
      const CpuKernel& kernel = find_kernel(level, name);
      if (parameters.size() != kernel.parameter_bytes) {
        throw std::invalid_argument("wrong parameter size for kernel " + name);
      }
      launches_.push_back({kernel, std::vector<i64>(parameters.size() / 8), tasks, threads});
      std::memcpy(launches_.back().parameters.data(), parameters.c_str(), parameters.size());
    }
  }

  // Returns the Fault that a kernel found, or 0.
  i64 run(u64 out, u64 in0, u64 in1, u64 in2, u64 in3, u64 in4) const {
    const std::unique_ptr<char, decltype(&std::free)> work(
        static_cast<char*>(std::malloc(workspace_ + 1)), std::free);
    if (!work) throw std::bad_alloc();
    prefer_huge_pages(work.get(), zeroed_);
    const auto at = [](u64 address) { return reinterpret_cast<char*>(address); };
    i64 fault = 0;
    const sb::Buffers buffers = {
        {at(in0), at(in1), at(in2), at(in3), at(in4)}, at(out), work.get(), &fault};
    if (!run_launches(buffers)) throw nb::python_error();
    return fault;
  }

 private:
  struct Launch {
    CpuKernel kernel;
    std::vector<i64> parameters;
    i64 tasks;
    int threads;
  };

  bool run_launches(const sb::Buffers& buffers) const {
    const nb::gil_scoped_release release;
    std::memset(buffers.work, 0, zeroed_);
    if (zeroed_output_ != 0) std::memset(buffers.out, 0, zeroed_output_);
    SignalWatch signals;
    for (const Launch& launch : launches_) {
      const auto task = [&](i64 k) { launch.kernel.run(&buffers, launch.parameters.data(), k); };
      if (!run_tasks(launch.tasks, launch.threads, task, [&] { return signals.has_raised(); })) {
        return false;
      }
    }
    return true;
  }

  std::vector<Launch> launches_;
  size_t workspace_, zeroed_, zeroed_output_;
};

// No format is asked for, because bfloat16 has none.
u64 address_of(nb::handle array) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_STRIDES) != 0) throw nb::python_error();
  const u64 address = reinterpret_cast<u64>(view.buf);
  PyBuffer_Release(&view);
  return address;
}

u64 round_double(int type, double value) {
  const ScopedFloatMode mode;
  // Volatile keeps the arithmetic between the two changes of mode.
  const volatile double input = value;
  const volatile u64 bits = sb::round_double(type, input);
  return bits;
}

nb::tuple text_rows(std::string_view text, char delimiter, char mark, std::string_view cells) {
  const TextRows rows(text, delimiter, mark, cells);
  const nb::bytes numbers(rows.numbers.data(), rows.numbers.size() * sizeof(double));
  return nb::make_tuple(numbers, rows.declined);
}

}  // namespace

NB_MODULE(_native, m) {
  nb::set_leak_warnings(false);  // cached jobs live until the process ends
  SignalWatch::find_main_thread();
  nb::class_<Job>(m, "Job")
      .def(nb::init<const std::string&, const std::vector<Job::Planned>&, size_t, size_t, size_t>())
      .def("run", &Job::run, nb::arg("out"), nb::arg("in0") = 0, nb::arg("in1") = 0,
           nb::arg("in2") = 0, nb::arg("in3") = 0, nb::arg("in4") = 0);
  nb::class_<FloatMode>(m, "FloatMode")
      .def(nb::init<>())
      .def("__enter__", &FloatMode::enter)
      .def("__exit__", [](const FloatMode& mode, nb::args) { mode.leave(); });
  m.def("simd_levels", [] {
    std::vector<std::string> names;
    for (const Level& level : levels()) names.push_back(level.name);
    return names;
  });
  m.def("address_of", address_of);
  m.def("round_double", round_double);
  m.def("text_rows", text_rows);
}
