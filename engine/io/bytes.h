// Little-endian fields in byte buffers, and the checksum that covers them.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

namespace spool::io {

static_assert(std::endian::native == std::endian::little, "files are little-endian");

template <class T>
T load(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <class T>
void store(char* at, std::type_identity_t<T> value) {
  std::memcpy(at, &value, sizeof value);
}

constexpr uint64_t round_up(uint64_t value, uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}
constexpr uint64_t round_down(uint64_t value, uint64_t unit) { return value / unit * unit; }

// XXH3, 64 bits.
uint64_t hash(std::string_view bytes, uint64_t seed = 0);

inline bool all_zero(std::string_view bytes) {
  return bytes.empty() ||
         (bytes[0] == 0 && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

// Appends fields to a string.
class Encoder {
 public:
  explicit Encoder(std::string& out) : out_(out) {}

  template <class T>
  void fixed(std::type_identity_t<T> value) {
    raw(&value, sizeof value);
  }
  void raw(const void* data, size_t bytes) { out_.append(static_cast<const char*>(data), bytes); }

  // LEB128.
  void number(uint64_t value) {
    for (; value >= 0x80; value >>= 7) out_.push_back(static_cast<char>(value | 0x80));
    out_.push_back(static_cast<char>(value));
  }
  static constexpr size_t number_bytes(uint64_t value) {
    return (static_cast<size_t>(std::bit_width(value | 1)) + 6) / 7;
  }

  void text(std::string_view bytes) {
    number(bytes.size());
    out_.append(bytes);
  }

 private:
  std::string& out_;
};

// Takes fields off the front of untrusted bytes. Past the end, or after `reject`, it yields zeros
// and empty text, so callers test `ok()` once at the end and in the condition of each loop.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  std::string_view rest() const { return rest_; }
  void reject() {
    ok_ = false;
    rest_ = {};
  }

  std::string_view raw(uint64_t bytes) {
    if (bytes > rest_.size()) {
      reject();
      return {};
    }
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  template <class T>
  T fixed() {
    const std::string_view bytes = raw(sizeof(T));
    return ok_ ? load<T>(bytes.data()) : T{};
  }

  uint64_t number() {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const auto byte = fixed<uint8_t>();
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return ok_ ? value : 0;
    }
    reject();
    return 0;
  }

  std::string_view text() { return raw(number()); }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace spool::io
