#include "log/scanner.h"

#include <algorithm>

#include "io/error.h"
#include "log/record.h"

namespace spool::log {
namespace {

constexpr size_t kMaxReadBytes = size_t{8} << 20;

}  // namespace

// Opens the segment that holds `position_`, if there is one, and steps over its header.
Result<bool> Scanner::enter_segment() {
  while (true) {
    const auto stretch = directory_.segment_at(position_);
    if (!stretch) return false;
    if (!segment_.file || segment_.base != stretch->begin) {
      SPOOL_ASSIGN(segment_, directory_.open_segment(stretch->begin));
      buffered_begin_ = buffered_end_ = 0;
    }
    limit_ = std::min(stretch->end, segment_.end());
    if (position_ != segment_.base) return position_ < limit_;
    position_ += kBlockBytes;
  }
}

// The `bytes` at `position_`, or fewer if the file ends first.
Result<std::string_view> Scanner::window(size_t bytes) {
  if (position_ + bytes > buffered_end_) {
    const size_t kept = position_ < buffered_end_ ? buffered_end_ - position_ : 0;
    const char* const kept_at = kept == 0 ? "" : buffer_.data() + (position_ - buffered_begin_);
    const size_t wanted = std::min<uint64_t>(std::max(bytes, read_bytes_), limit_ - position_);
    read_bytes_ = std::min(read_bytes_ * 2, kMaxReadBytes);

    const io::Buffer old =
        wanted > buffer_.size() ? std::exchange(buffer_, io::Buffer(wanted)) : io::Buffer();
    std::memmove(buffer_.data(), kept_at, kept);
    SPOOL_ASSIGN(const size_t got,
                 segment_.file->read(position_ + kept - segment_.base,
                                     buffer_.span().subspan(kept, wanted - kept)));
    buffered_begin_ = position_;
    buffered_end_ = position_ + kept + io::round_down(got, kBlockBytes);
  }
  return buffer_.view().substr(position_ - buffered_begin_,
                               std::min<uint64_t>(bytes, buffered_end_ - position_));
}

Result<std::optional<GroupView>> Scanner::next() {
  SPOOL_ASSIGN(const bool inside, enter_segment());
  stopped_at_ = position_;
  if (!inside) return std::nullopt;

  SPOOL_ASSIGN(const std::string_view first_block, window(kBlockBytes));
  const auto mark = Mark::decode(first_block, directory_.store_id(), position_);
  if (!mark || (epoch_ && mark->previous_epoch != *epoch_)) return std::nullopt;
  const uint64_t bytes = group_bytes(mark->record_bytes);
  if (bytes > limit_ - position_) return std::nullopt;

  SPOOL_ASSIGN(const std::string_view whole, window(bytes));
  const GroupView group{position_, mark->epoch, whole.substr(Mark::kBytes, mark->record_bytes)};
  const size_t valid = verify_records(
      group.records, record_seed(directory_.store_id(), group.epoch, group.records_position()));
  if (valid != mark->record_bytes) {
    stopped_at_ = group.records_position() + valid;
    return std::nullopt;
  }
  position_ += bytes;
  epoch_ = group.epoch;
  return group;
}

}  // namespace spool::log
