#include "log/witness.h"

#include "io/bytes.h"
#include "io/envelope.h"
#include "io/error.h"
#include "io/files.h"
#include "io/process.h"

namespace spool::log {
namespace {

constexpr std::string_view kWitnessMagic = "SPOOLWIT";

}  // namespace

std::string Witness::encode(uint64_t store_id, const Claim& claim) {
  std::string payload;
  io::Encoder out(payload);
  out.fixed<uint64_t>(claim.sequence);
  out.fixed<uint64_t>(claim.newest_segment);
  out.fixed<uint64_t>(claim.durable);
  std::string slot = io::seal(kWitnessMagic, {store_id, payload});
  slot.resize(kBlockBytes);
  return slot;
}

Result<void> Witness::create(Disk& disk, const std::string& log_path) {
  const uint64_t store_id = io::random_id();
  return io::replace_file(disk, concat(log_path, "/", kName),
                          encode(store_id, {.sequence = 0}) + encode(store_id, {.sequence = 1}));
}

Result<Witness> Witness::open(Disk& disk, const std::string& log_path, bool direct) {
  const std::string path = concat(log_path, "/", kName);
  Witness witness;
  SPOOL_ASSIGN(witness.file_, disk.open(path, direct ? Disk::Open::direct : Disk::Open::existing));
  SPOOL_TRY(witness.file_->lock(true));
  SPOOL_TRY(witness.file_->read(0, witness.slots_.span()));

  bool found = false;
  for (const size_t slot : {size_t{0}, kBlockBytes}) {
    auto sealed = io::unseal(kWitnessMagic, witness.slots_.view().substr(slot, kBlockBytes), path);
    if (!sealed && sealed.error().code == Errc::unsupported) return fail(sealed.error());
    if (!sealed) continue;
    io::Decoder in(sealed->payload);
    const Claim claim{in.fixed<uint64_t>(), in.fixed<uint64_t>(), in.fixed<uint64_t>()};
    if (!in.ok() || (found && claim.sequence < witness.claim_.sequence)) continue;
    found = true;
    witness.store_id_ = sealed->store_id;
    witness.claim_ = claim;
  }
  if (!found) return fail(Errc::corrupt, path, " is damaged at offset 0: neither slot is valid");
  return witness;
}

WriteQueue::Request Witness::advance(uint64_t newest_segment, uint64_t durable) {
  SPOOL_ASSERT(durable >= claim_.durable);
  claim_ = {claim_.sequence + 1, newest_segment, durable};
  const size_t offset = claim_.sequence % 2 * kBlockBytes;
  const std::span<char> slot = slots_.span().subspan(offset, kBlockBytes);
  encode(store_id_, claim_).copy(slot.data(), slot.size());
  return {.file = file_.get(), .offset = offset, .bytes = slot, .flush = true};
}

}  // namespace spool::log
