#include "io/buffer.h"

#include <sys/mman.h>

#include <new>

namespace spool::io {

Buffer::Buffer(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  // Huge pages make direct I/O cheaper to pin and to describe to the device.
  madvise(memory, bytes, MADV_HUGEPAGE);
  // A fork would otherwise make the writer copy each page that it next touches.
  madvise(memory, bytes, MADV_DONTFORK);
  bytes_ = {static_cast<char*>(memory), bytes};
}

Buffer::~Buffer() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

}  // namespace spool::io
