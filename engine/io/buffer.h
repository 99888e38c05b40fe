#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <utility>

namespace spool::io {

// Zeroed memory, aligned for direct I/O. A large one's pages cost nothing until they are written.
// Throws `std::bad_alloc` like any other allocation.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t bytes);
  Buffer(Buffer&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Buffer();

  // Takes the page faults now. It changes no byte, so others may be using the buffer.
  void populate() const;

  char* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  std::span<char> span() const { return bytes_; }
  std::string_view view() const { return {data(), size()}; }

 private:
  std::span<char> bytes_;
};

}  // namespace spool::io
