#include "io/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

#include "spool/disk.h"

namespace spool::io {

namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;
constexpr std::align_val_t kAlignment{kBlockBytes};

}  // namespace

Buffer::Buffer(size_t bytes) {
  // The heap can still serve a read when the process has run out of mappings.
  if (bytes < kHugePageBytes) {
    bytes_ = {static_cast<char*>(operator new(bytes, kAlignment)), bytes};
    std::ranges::fill(bytes_, 0);
    return;
  }
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  // Huge pages make direct I/O cheaper to pin and to describe to the device.
  madvise(memory, bytes, MADV_HUGEPAGE);
  // A fork would otherwise make the writer copy each page that it next touches.
  madvise(memory, bytes, MADV_DONTFORK);
  bytes_ = {static_cast<char*>(memory), bytes};
}

void Buffer::populate() const {
  if (size() >= kHugePageBytes) madvise(data(), size(), MADV_POPULATE_WRITE);
}

Buffer::~Buffer() {
  if (bytes_.size() < kHugePageBytes) {
    operator delete(bytes_.data(), kAlignment);
  } else {
    munmap(bytes_.data(), bytes_.size());
  }
}

}  // namespace spool::io
