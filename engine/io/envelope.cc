#include "io/envelope.h"

#include "io/bytes.h"
#include "io/error.h"

namespace spool::io {

std::string seal(std::string_view magic, Envelope envelope) {
  SPOOL_ASSERT(magic.size() == 8 && envelope.payload.size() <= UINT32_MAX);
  std::string bytes(magic);
  bytes.reserve(Envelope::kHeaderBytes + envelope.payload.size() + sizeof(uint64_t));
  Encoder out(bytes);
  out.fixed<uint32_t>(kFormatVersion);
  out.fixed<uint32_t>(static_cast<uint32_t>(envelope.payload.size()));
  out.fixed<uint64_t>(envelope.store_id);
  bytes += envelope.payload;
  out.fixed<uint64_t>(hash(bytes));
  return bytes;
}

Result<Envelope> unseal(std::string_view magic, std::string_view bytes, std::string_view path) {
  Decoder in(bytes);
  const bool known = in.raw(magic.size()) == magic;
  const auto version = in.fixed<uint32_t>();
  const auto payload_bytes = in.fixed<uint32_t>();
  Envelope envelope;
  envelope.store_id = in.fixed<uint64_t>();
  envelope.payload = in.raw(payload_bytes);
  const auto checksum = in.fixed<uint64_t>();
  // Every version keeps this wrapper, so a rotted version field is not taken for a newer format.
  if (!known || !in.ok() ||
      checksum != hash(bytes.substr(0, Envelope::kHeaderBytes + payload_bytes))) {
    return fail(Errc::corrupt, path, " is damaged at offset 0: its header is not valid");
  }
  if (version > kFormatVersion) {
    return fail(Errc::unsupported, path, " has format version ", version,
                ", and this build of Spool reads up to version ", kFormatVersion);
  }
  return envelope;
}

}  // namespace spool::io
