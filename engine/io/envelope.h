// The checksummed, versioned wrapper that starts every file in a store; see docs/format.md.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "spool/result.h"

namespace spool::io {

inline constexpr uint32_t kFormatVersion = 1;

//  0 magic | 8 u32 version | 12 u32 payload bytes | 16 u64 store id | 24 payload | u64 checksum
struct Envelope {
  static constexpr size_t kHeaderBytes = 24;

  uint64_t store_id = 0;
  std::string_view payload;
};

// `magic` is eight characters.
std::string seal(std::string_view magic, Envelope envelope);

// Fails with `Errc::unsupported` for a newer version, and else with `Errc::corrupt`. Bytes after
// the checksum are ignored.
Result<Envelope> unseal(std::string_view magic, std::string_view bytes, std::string_view path);

}  // namespace spool::io
