#include "store/checkpointer.h"

#include <algorithm>

#include "io/envelope.h"
#include "io/error.h"
#include "io/files.h"
#include "log/recovery.h"
#include "store/checks.h"

namespace spool::store {
namespace {

constexpr std::string_view kMagic = "SPOOLCKP";

// A large checkpoint is saved less often, so that it takes at most this part of the disk's time.
constexpr uint64_t kLogBytesPerCheckpointByte = 8;

// Each open adds an empty group. So many may pile up before they alone are worth a checkpoint.
constexpr uint64_t kIdleReplayBytes = 64 * kBlockBytes;

}  // namespace

Result<Checkpointer::Loaded> Checkpointer::load(const log::Witness& witness) {
  const auto bytes = io::read_file(log_.disk(), path_);
  if (!bytes && bytes.error().code == Errc::not_found)
    return Loaded{.rebuild_reason = "there is no checkpoint"};
  // A rebuild overwrites the index, so an error that may pass is no reason for one.
  if (!bytes) return fail(bytes.error());
  const auto sealed = io::unseal(kMagic, *bytes, path_);
  if (!sealed && sealed.error().code == Errc::unsupported) return fail(sealed.error());
  if (!sealed) return Loaded{.rebuild_reason = concat(path_, " is damaged")};
  if (sealed->store_id != log_.store_id()) {
    return Loaded{.rebuild_reason = concat(path_, " belongs to another store")};
  }
  io::Decoder in(sealed->payload);
  const std::optional<log::Bookmark> bookmark = Ledger::read_bookmark(in);
  if (!bookmark) return Loaded{.rebuild_reason = concat(path_, " is malformed")};
  SPOOL_TRY(log::confirm(log_, witness, *bookmark));
  if (auto restored = ledger_.restore(*bookmark, in); !restored) {
    const Errc code = restored.error().code;
    if (code != Errc::not_found && code != Errc::corrupt) return fail(restored.error());
    return Loaded{.known_durable = bookmark->position, .rebuild_reason = restored.error().message};
  }
  position_ = attempted_position_ = bookmark->position;
  file_bytes_ = bytes->size();
  return Loaded{.from = *bookmark, .known_durable = bookmark->position};
}

void Checkpointer::start() {
  worker_.start("spool-index", [this] { return step(); });
}

bool Checkpointer::save_due() const {
  const uint64_t attempted = attempted_position_;
  return ledger_.position() - attempted >=
         std::max(interval_bytes_, kLogBytesPerCheckpointByte * file_bytes_);
}

void Checkpointer::notice() {
  if (index_due() || save_due() || merge_due()) worker_.wake();
}

bool Checkpointer::step() {
  Result<void> done;
  if (save_due()) {
    done = save();
  } else if (index_due()) {
    done = ledger_.write_out();
  } else if (merge_due()) {
    done = ledger_.schedule().merge_a_little();
  } else {
    return false;
  }
  if (!failing_.exchange(!done) && !done) {
    warn_(concat("the indexes could not be saved, and will be later: ", done.error().message));
  }
  return done.has_value();
}

Result<void> Checkpointer::spill(size_t buffers) {
  if (ledger_.unwritten_bytes() < buffers * buffer_bytes_) return {};
  return ledger_.write_out();
}

Result<void> Checkpointer::save() {
  const std::lock_guard lock(saving_);
  if (closed_) return fail(Errc::closed, "the store is closed");
  if (ledger_.schedule().damaged()) {
    attempted_position_ = ledger_.position();
    return log_.disk().remove(path_);
  }
  Ledger::Saved saved = ledger_.save();
  if (saved.position == position_) return {};
  attempted_position_ = saved.position;
  SPOOL_TRY(check_size("checkpoint", saved.bytes.size(), UINT32_MAX));
  SPOOL_TRY(ledger_.schedule().write_out());
  SPOOL_TRY(ledger_.queues().flush());
  saved.bytes = io::seal(kMagic, {log_.store_id(), saved.bytes});
  SPOOL_TRY(io::replace_file(log_.disk(), path_, saved.bytes));
  position_ = saved.position;
  file_bytes_ = saved.bytes.size();
  ledger_.schedule().sweep(std::move(saved.run_ids));
  return {};
}

void Checkpointer::close(bool save_first) {
  worker_.stop();
  const bool worthwhile = position_ == 0 || ledger_.last_record() > position_ ||
                          ledger_.position() - position_ >= kIdleReplayBytes;
  if ((save_first && worthwhile) || ledger_.schedule().damaged()) {
    if (const Result<void> saved = save(); !saved) {
      warn_(concat("the next open will replay more of the log: ", saved.error().message));
    }
  }
  const std::lock_guard lock(saving_);
  closed_ = true;
  ledger_.queues().close();
  ledger_.schedule().close();
}

}  // namespace spool::store
