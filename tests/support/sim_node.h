// What one simulated file or directory holds: what a reader sees, what the disk has, and the
// changes between the two. `SimDisk` states the fault model and does the locking.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace spool::test {

// Says of each unflushed change in turn whether it outlasts a power cut.
using Survives = std::function<bool()>;

class SimContent {
 public:
  static constexpr size_t kSectorBytes = 512;
  using Changes = std::vector<uint64_t>;

  // A mapping shares this, and so sees later writes.
  std::shared_ptr<const std::string> cache() const { return cache_; }
  uint64_t size() const { return cache_->size(); }

  // Grows the file if need be, even for no bytes. Returns the change's number.
  uint64_t write(uint64_t offset, std::span<const char> bytes);
  Changes unflushed() const;
  void save(const Changes& changes);
  void lose(const Changes& changes);

  void drop_cache(uint64_t offset);
  void flip_bit(uint64_t offset, unsigned bit);
  void cut_power(const Survives& survives);

 private:
  struct Change {
    uint64_t first_sector = 0;
    std::string sectors;  // Whole ones, as they were just after the write.
    uint64_t end = 0;
  };
  void save_sector(uint64_t number, const Change& change, uint64_t index);

  std::shared_ptr<std::string> cache_ = std::make_shared<std::string>();
  std::string stable_;  // Whole sectors, which may reach past `stable_size_`.
  uint64_t stable_size_ = 0;
  std::vector<uint64_t> settled_by_;  // For each sector, so that no older change overtakes.
  std::map<uint64_t, Change> unflushed_;
  std::set<uint64_t> lost_;  // Sectors that only the cache holds.
  uint64_t changes_ = 0;
};

struct SimNode;

class SimEntries {
 public:
  using Names = std::map<std::string, std::shared_ptr<SimNode>>;

  const Names& names() const { return names_; }

  // One atomic change. A null node removes the name.
  void change(const Names& change);
  void flush();
  void cut_power(const Survives& survives);

 private:
  Names names_;
  Names stable_;
  std::vector<Names> unflushed_;
};

struct SimNode {
  bool is_directory = false;
  SimContent content{};
  SimEntries entries{};
  const void* locked_by = nullptr;
};

}  // namespace spool::test
