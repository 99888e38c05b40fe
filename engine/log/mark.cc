#include "log/mark.h"

namespace spool::log {
namespace {

constexpr std::string_view kMarkMagic = "MARK";

uint64_t checksum(const char* mark, uint64_t store_id, uint64_t position) {
  return io::hash({mark + 8, Mark::kBytes - 8}, store_id + position);
}

}  // namespace

void Mark::encode(char* out, uint64_t store_id, uint64_t position) const {
  kMarkMagic.copy(out + 8, kMarkMagic.size());
  io::store<uint32_t>(out + 12, record_bytes);
  io::store<uint64_t>(out + 16, epoch);
  io::store<uint64_t>(out + 24, previous_epoch);
  io::store<uint64_t>(out + 32, durable);
  io::store<uint64_t>(out, checksum(out, store_id, position));
}

std::optional<Mark> Mark::decode(std::string_view bytes, uint64_t store_id, uint64_t position) {
  if (bytes.size() < kBytes || bytes.substr(8, kMarkMagic.size()) != kMarkMagic)
    return std::nullopt;
  const char* in = bytes.data();
  if (io::load<uint64_t>(in) != checksum(in, store_id, position)) return std::nullopt;
  return Mark{.record_bytes = io::load<uint32_t>(in + 12),
              .epoch = io::load<uint64_t>(in + 16),
              .previous_epoch = io::load<uint64_t>(in + 24),
              .durable = io::load<uint64_t>(in + 32)};
}

}  // namespace spool::log
