// Workspace on the CPU.
#pragma once

#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <new>

namespace sb::runner {

// Small pages would miss the TLB, and each costs a fault when it is first touched.
inline void prefer_huge_pages([[maybe_unused]] char* memory, [[maybe_unused]] size_t size) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = 2 << 20;
  const size_t skipped = -reinterpret_cast<size_t>(memory) % kHugePage;
  if (size >= 2 * kHugePage) madvise(memory + skipped, size - skipped, MADV_HUGEPAGE);
#endif
}

// Uninitialised bytes. Of the blocks that are `kept`, the process holds one modest one for reuse.
class HostMemory {
 public:
  HostMemory(size_t size, bool kept) : kept_(kept) {
    if (kept) {
      if (size > largest_kept_request) largest_kept_request = size;
      block_ = spare_.exchange(nullptr);
      if (block_ && block_->size >= size) return;
      std::free(block_);
    }
    block_ = static_cast<Block*>(std::malloc(sizeof(Block) + kAlignment + size));
    if (!block_) throw std::bad_alloc();
    block_->size = size;
    if (kept) prefer_huge_pages(data(), size);
  }
  HostMemory(const HostMemory&) = delete;
  ~HostMemory() {
    std::free(kept_ && block_->size <= kMostKept ? spare_.exchange(block_) : block_);
  }

  char* data() const {
    char* const first = reinterpret_cast<char*>(block_ + 1);
    return first + -reinterpret_cast<size_t>(first) % kAlignment;
  }

  static inline std::atomic<size_t> largest_kept_request{0};  // for the benchmarks

 private:
  struct Block {
    size_t size;
  };
  static constexpr size_t kAlignment = 64, kMostKept = 128 << 20;
  static inline std::atomic<Block*> spare_{nullptr};  // not under a lock, which a fork could strand

  Block* block_ = nullptr;
  bool kept_;
};

// A table that is filled once, for as long as plans refer to it. All such tables together stay
// within kMostKept bytes. Threads that race each fill their own, so nobody waits for a lock.
class KeptTable {
 public:
  KeptTable() = default;
  KeptTable(const KeptTable&) = delete;
  ~KeptTable() {
    if (memory_) total_ -= size_;
    delete memory_.load();
  }

  const HostMemory* memory() const { return memory_; }

  // Takes the memory over, if there is room and nobody was first.
  void offer(std::unique_ptr<HostMemory>& filled, size_t size) {
    HostMemory* none = nullptr;
    if ((total_ += size) <= kMostKept && memory_.compare_exchange_strong(none, filled.get())) {
      size_ = size;
      filled.release();
    } else {
      total_ -= size;
    }
  }

 private:
  static constexpr size_t kMostKept = 128 << 20;
  static inline std::atomic<size_t> total_{0};

  std::atomic<HostMemory*> memory_{nullptr};
  size_t size_ = 0;
};

}  // namespace sb::runner
