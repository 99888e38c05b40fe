// What a `SimDisk` hands out: open files, their mappings, and write queues. Only sim_disk.cc
// includes this.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "support/sim_disk.h"

namespace spool::test {

inline tl::unexpected<Error> error(Errc code, const std::string& path, const char* what) {
  return tl::make_unexpected(Error{code, path + ": " + what});
}

// For breaches of the contract in spool/disk.h, which no caller may survive by handling an error.
inline void require(bool condition, const char* rule) {
  if (condition) return;
  (void)std::fprintf(stderr, "misuse of the disk: %s\n", rule);
  std::abort();
}

class SimMapping final : public Mapping {
 public:
  explicit SimMapping(std::shared_ptr<const std::string> bytes) : bytes_(std::move(bytes)) {}

  std::span<const char> bytes() const override { return *bytes_; }
  bool resident(ByteRange range) const override { return range.offset / kBlockBytes % 2 == 0; }
  void prefetch(ByteRange range) const override { load(range); }
  bool load(ByteRange range) const override {
    require(range.offset + range.bytes <= bytes_->size(), "a range lies outside its mapping");
    return true;
  }

 private:
  std::shared_ptr<const std::string> bytes_;
};

class SimDisk::SimFile final : public File {
 public:
  SimFile(SimDisk& disk, NodePtr node, std::string path, bool direct)
      : disk_(disk),
        node_(std::move(node)),
        path_(std::move(path)),
        direct_(direct),
        life_(disk.life_) {}
  SimFile(const SimFile&) = delete;
  SimFile& operator=(const SimFile&) = delete;

  ~SimFile() override {
    const Lock held(disk_.mutex_);
    for (const Queued& queued : disk_.queued_) {
      require(queued.request.file != this, "a file is closed with a request in flight");
    }
    if (node_->locked_by == this) node_->locked_by = nullptr;
  }

  static SimFile& of(const Queued& queued) { return static_cast<SimFile&>(*queued.request.file); }
  const NodePtr& node() const { return node_; }
  bool dead() const { return life_ != disk_.life_; }

  Result<void> enter(Call call) const {
    if (!dead()) return disk_.enter(call, path_);
    ++disk_.failures_;
    return error(Errc::io, path_, "the process is dead");
  }

  void check_alignment(uint64_t offset, std::span<const char> bytes) const {
    const uint64_t all = offset | bytes.size() | reinterpret_cast<uintptr_t>(bytes.data());
    require(!direct_ || all % kBlockBytes == 0, "direct I/O is not aligned");
  }

  const std::string& path() const override { return path_; }
  void renamed(std::string path) override { path_ = std::move(path); }
  bool direct() const override { return direct_; }

  Result<uint64_t> size() const override {
    const Lock held(disk_.mutex_);
    return enter(Call::read).map([this] { return node_->content.size(); });
  }

  Result<size_t> read(uint64_t offset, std::span<char> out) const override {
    const Lock held(disk_.mutex_);
    check_alignment(offset, out);
    return enter(Call::read).map([&] {
      const auto cache = node_->content.cache();
      return cache->copy(out.data(), out.size(), std::min<uint64_t>(offset, cache->size()));
    });
  }

  Result<void> write(uint64_t offset, std::span<const char> bytes, bool flush) override {
    return bytes.empty() ? Result<void>() : run({0, this, offset, bytes, flush});
  }

  Result<void> flush() override {
    if (!node_->is_directory) return run({.file = this});
    const Lock held(disk_.mutex_);
    return enter(Call::flush).map([this] { node_->entries.flush(); });
  }

  Result<void> allocate(uint64_t bytes) override {
    const Lock held(disk_.mutex_);
    return enter(Call::allocate)
        .and_then([&] { return disk_.make_room(*node_, bytes, path_); })
        .map([&] { node_->content.write(bytes, {}); });
  }

  Result<std::optional<uint64_t>> next_data(uint64_t offset) const override {
    const Lock held(disk_.mutex_);
    return enter(Call::read).map([&] {
      return offset < node_->content.size() ? std::optional(offset) : std::nullopt;
    });
  }

  void drop_cache(uint64_t offset) override {
    const Lock held(disk_.mutex_);
    if (!dead()) node_->content.drop_cache(offset);
  }

  Result<void> lock(bool wait) override {
    const Lock held(disk_.mutex_);
    if (auto entered = enter(Call::lock); !entered) return entered;
    if (wait) disk_.land_late_writes(node_.get());
    const bool late = std::ranges::count(disk_.late_writes_, node_, &LateWrite::node) != 0;
    if (late || (node_->locked_by != nullptr && node_->locked_by != this)) {
      require(!wait, "waiting for a lock that this process holds");
      return error(Errc::locked, path_, "in use");
    }
    node_->locked_by = this;
    return {};
  }

  Result<std::unique_ptr<Mapping>> map() const override {
    const Lock held(disk_.mutex_);
    return enter(Call::map).map([this]() -> std::unique_ptr<Mapping> {
      return std::make_unique<SimMapping>(
          disk_.blank_mappings_ ? std::make_shared<std::string>(node_->content.size(), '\0')
                                : node_->content.cache());
    });
  }

 private:
  Result<void> run(const WriteQueue::Request& request) {
    const Lock held(disk_.mutex_);
    check_alignment(request.offset, request.bytes);
    Queued queued{nullptr, request};
    if (request.bytes.empty()) queued.covers = disk_.completed_changes(*node_);
    disk_.perform(queued);
    return disk_.complete(queued);
  }

  SimDisk& disk_;
  const NodePtr node_;
  std::string path_;
  const bool direct_;
  const uint64_t life_;
};

class SimDisk::SimQueue final : public WriteQueue {
 public:
  explicit SimQueue(SimDisk& disk) : disk_(disk) {}

  std::string_view name() const override { return "simulated"; }

  void submit(const Request& request) override {
    const Lock held(disk_.mutex_);
    require(++in_flight_ <= kDepth, "too many requests are in flight");
    Queued& queued = disk_.queued_.emplace_back(Queued{this, request});
    const SimFile& file = SimFile::of(queued);
    file.check_alignment(request.offset, request.bytes);
    if (request.bytes.empty()) queued.covers = disk_.completed_changes(*file.node());
  }

  // Moves one request, or none, one stage on.
  std::optional<Completion> reap() override {
    const Lock held(disk_.mutex_);
    if (in_flight_ == 0 || disk_.stalled_ || disk_.dice_.one_in(3)) return std::nullopt;
    const auto chosen = std::next(disk_.queued_.begin(),
                                  static_cast<ptrdiff_t>(disk_.dice_.below(disk_.queued_.size())));
    if (chosen->queue != this) return std::nullopt;
    if (!chosen->outcome) {
      disk_.perform(*chosen);
      return std::nullopt;
    }
    Completion completion{chosen->request.token, disk_.complete(*chosen)};
    disk_.queued_.erase(chosen);
    --in_flight_;
    return completion;
  }

  void wait(std::optional<std::chrono::nanoseconds> timeout) override {
    Lock held(disk_.mutex_);
    const auto due = [this] { return woken_ || (in_flight_ > 0 && !disk_.stalled_); };
    if (timeout) {
      disk_.changed_.wait_for(held, *timeout, due);
    } else {
      disk_.changed_.wait(held, due);
    }
    woken_ = false;
  }

  void wake() override {
    const Lock held(disk_.mutex_);
    woken_ = true;
    disk_.changed_.notify_all();
  }

 private:
  SimDisk& disk_;
  unsigned in_flight_ = 0;
  bool woken_ = false;
};

}  // namespace spool::test
