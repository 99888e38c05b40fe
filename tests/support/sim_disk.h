// A disk in memory that is as unkind as a real one may be. The same seed and the same calls give
// the same outcome. Safe to call from any thread. The fault model:
//
// - A power cut keeps any subset of what is unflushed: each 512-byte sector holds any one version
//   written since its last flush, and each change of a file's size or of a directory's entries is
//   kept or not. A rename is one change.
// - A write with `flush` makes its own range durable and no other, and only when it completes.
//   A flush covers the writes that had completed when it was submitted.
// - A queue performs its requests, and later completes them, in any order and after any delay.
// - A kill keeps the cache, unflushed. The dead process's locks go, but a write that it had queued
//   may land later, and holds its file's lock until then.
// - Any call may fail. A failed write leaves any part of its bytes. A failed flush leaves its data
//   readable but off the disk; no later flush saves it, and `drop_cache` shows the loss.
// - Space is taken when a file grows, and may run out. Bits may flip at rest.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "spool/disk.h"
#include "support/dice.h"
#include "support/sim_node.h"

namespace spool::test {

// Paths are absolute. The disk must outlive its files and queues, but not its mappings.
class SimDisk final : public Disk {
 public:
  enum class Fault { io_error, kill, power_cut };
  enum class Call { open, list, change_name, read, write, flush, allocate, lock, map };
  static constexpr uint64_t kUnlimited = UINT64_MAX;

  explicit SimDisk(uint64_t seed = 1) : dice_(seed) {}

  // After a crash every call fails until `restart`; destroy the store in between.
  void kill();
  void cut_power();
  void restart();
  bool down() const;

  // Strikes the `nth` call from now, counting from 1.
  void schedule(Fault fault, uint64_t nth);

  // Fails the next `times` such calls on paths that contain `path_part`.
  void fail(Call call, std::string path_part, uint64_t times = 1);

  // Forgets the faults that have yet to strike.
  void disarm();

  // How many calls have failed, for any of the reasons here.
  uint64_t failures() const;

  // Lets the files grow by this much more in all.
  void set_free_bytes(uint64_t bytes);

  // While stalled, queues take requests and do nothing with them.
  void stall(bool stalled);

  // New mappings show zeros, whatever the file holds.
  void blank_mappings();
  void mount_as(std::string network_file_system);
  void flip_bit(const std::string& path, uint64_t offset, unsigned bit = 0);

  // The bytes of every file under `directory`, by path.
  std::map<std::string, std::string> files(const std::string& directory) const;

  Result<std::unique_ptr<File>> open(const std::string& path, Open mode) override;
  Result<std::vector<std::string>> list(const std::string& directory) override;
  Result<void> make_directory(const std::string& path) override;
  Result<void> rename(const std::string& from, const std::string& to) override;
  Result<void> remove(const std::string& path) override;
  std::optional<std::string> network_file_system(const std::string& directory) override;
  Result<std::unique_ptr<WriteQueue>> make_queue(Queue kind) override;

 private:
  class SimFile;
  class SimQueue;
  using Lock = std::unique_lock<std::mutex>;
  using NodePtr = std::shared_ptr<SimNode>;

  struct Rule {
    Call call;
    std::string path_part;
    uint64_t times;
  };
  struct Queued {
    const SimQueue* queue;
    WriteQueue::Request request;
    SimContent::Changes covers{};  // What its completion makes durable.
    uint64_t change = 0;           // What it wrote.
    std::optional<Result<void>> outcome{};
  };
  struct LateWrite {
    NodePtr node;
    uint64_t offset;
    std::string bytes;
  };

  // These need the mutex held.
  Result<void> enter(Call call, const std::string& path);
  Result<void> make_room(const SimNode& node, uint64_t size, const std::string& path);
  NodePtr find(const std::string& path) const;
  Result<NodePtr> parent_of(const std::string& path) const;
  SimContent::Changes completed_changes(const SimNode& node) const;
  void perform(Queued& queued);
  Result<void> complete(const Queued& queued);
  void land_late_writes(const SimNode* only);
  void crash(Fault fault);

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Dice dice_;
  NodePtr root_ = std::make_shared<SimNode>(SimNode{.is_directory = true});
  std::list<Queued> queued_;
  std::list<LateWrite> late_writes_;

  bool down_ = false;
  uint64_t life_ = 0;  // Files opened before a crash stay dead after it.
  uint64_t failures_ = 0;
  Fault scheduled_ = Fault::io_error;
  uint64_t calls_until_fault_ = 0;
  std::vector<Rule> rules_;
  uint64_t capacity_ = kUnlimited;
  bool stalled_ = false;
  bool blank_mappings_ = false;
  std::optional<std::string> network_file_system_;
};

}  // namespace spool::test
