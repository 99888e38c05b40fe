#include "support/sim_disk.h"

#include <algorithm>
#include <utility>

#include "support/sim_handles.h"

namespace spool::test {
namespace {

tl::unexpected<Error> missing(const std::string& path) {
  return error(Errc::not_found, path, "No such file or directory");
}

std::string name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// Visits a directory before it looks at the directory's entries.
void walk(SimNode& node, const std::string& path,
          const std::function<void(SimNode&, const std::string&)>& visit) {
  visit(node, path);
  for (const auto& [name, child] : node.entries.names()) {
    walk(*child, std::string(path).append("/").append(name), visit);
  }
}

uint64_t used_bytes(const SimNode& node) {
  uint64_t bytes = node.content.size();
  for (const auto& [name, child] : node.entries.names()) bytes += used_bytes(*child);
  return bytes;
}

}  // namespace

Result<void> SimDisk::enter(Call call, const std::string& path) {
  if (!late_writes_.empty() && !down_ && dice_.one_in(40)) land_late_writes(nullptr);
  bool fails = down_;
  const bool counting = !down_ && calls_until_fault_ != 0;
  if (counting) --calls_until_fault_;
  if (counting && calls_until_fault_ == 0) {
    fails = true;
    if (scheduled_ != Fault::io_error) crash(scheduled_);
  }
  for (Rule& rule : rules_) {
    if (rule.call != call || rule.times == 0 || path.find(rule.path_part) == std::string::npos) {
      continue;
    }
    --rule.times;
    fails = true;
  }
  if (!fails) return {};
  ++failures_;
  return error(Errc::io, path, "Input/output error");
}

Result<void> SimDisk::make_room(const SimNode& node, uint64_t size, const std::string& path) {
  if (capacity_ == kUnlimited || size <= node.content.size() ||
      used_bytes(*root_) + (size - node.content.size()) <= capacity_) {
    return {};
  }
  ++failures_;
  return error(Errc::no_space, path, "No space left on device");
}

SimDisk::NodePtr SimDisk::find(const std::string& path) const {
  if (path.size() <= 1) return root_;
  const NodePtr parent = find(path.substr(0, path.rfind('/')));
  if (!parent) return nullptr;
  const auto found = parent->entries.names().find(name_of(path));
  return found == parent->entries.names().end() ? nullptr : found->second;
}

Result<SimDisk::NodePtr> SimDisk::parent_of(const std::string& path) const {
  if (NodePtr parent = find(path.substr(0, path.rfind('/')))) return parent;
  return missing(path);
}

SimContent::Changes SimDisk::completed_changes(const SimNode& node) const {
  SimContent::Changes changes = node.content.unflushed();
  for (const Queued& queued : queued_) {
    if (SimFile::of(queued).node().get() == &node) std::erase(changes, queued.change);
  }
  return changes;
}

void SimDisk::perform(Queued& queued) {
  const SimFile& file = SimFile::of(queued);
  SimContent& content = file.node()->content;
  const WriteQueue::Request& request = queued.request;
  Result<void>& outcome = queued.outcome.emplace();
  if (request.bytes.empty()) return;

  outcome = file.enter(Call::write);
  if (file.dead()) return;
  if (auto room = make_room(*file.node(), request.offset + request.bytes.size(), file.path());
      !room) {
    outcome = room;
    return;
  }
  const size_t landed = outcome ? request.bytes.size() : dice_.below(request.bytes.size() + 1);
  queued.change = content.write(request.offset, request.bytes.first(landed));
  if (request.flush) queued.covers = {queued.change};
}

Result<void> SimDisk::complete(const Queued& queued) {
  const SimFile& file = SimFile::of(queued);
  Result<void> outcome = queued.outcome.value_or(Result<void>());
  if (!outcome) return outcome;
  if (!queued.request.flush && !queued.request.bytes.empty() && !file.dead()) return {};
  outcome = file.enter(Call::flush);
  if (outcome) {
    file.node()->content.save(queued.covers);
  } else if (!file.dead()) {
    file.node()->content.lose(queued.covers);
  }
  return outcome;
}

void SimDisk::land_late_writes(const SimNode* only) {
  late_writes_.remove_if([only](const LateWrite& late) {
    if (only != nullptr && late.node.get() != only) return false;
    late.node->content.write(late.offset, late.bytes);
    return true;
  });
}

void SimDisk::crash(Fault fault) {
  for (const Queued& queued : queued_) {
    const auto& [token, file, offset, bytes, flush] = queued.request;
    if (queued.outcome || bytes.empty() || SimFile::of(queued).dead() || dice_.one_in(3)) continue;
    late_writes_.push_back({SimFile::of(queued).node(), offset, {bytes.begin(), bytes.end()}});
  }
  down_ = true;
  ++life_;
  stalled_ = false;
  changed_.notify_all();
  if (fault == Fault::power_cut) land_late_writes(nullptr);

  // Even odds alone would almost never keep, or lose, all of a write.
  const uint64_t percent = dice_.pick<uint64_t>({0, 0, 50, 90, 98, 100});
  const Survives survives = [&] { return dice_.below(100) < percent; };
  const Survives name_survives = [&] { return dice_.one_in(2); };
  walk(*root_, "", [&](SimNode& node, const std::string&) {
    node.locked_by = nullptr;
    if (fault != Fault::power_cut) return;
    node.entries.cut_power(name_survives);
    node.content.cut_power(survives);
  });
}

void SimDisk::kill() {
  const Lock held(mutex_);
  crash(Fault::kill);
}

void SimDisk::cut_power() {
  const Lock held(mutex_);
  crash(Fault::power_cut);
}

void SimDisk::restart() {
  const Lock held(mutex_);
  down_ = false;
}

bool SimDisk::down() const {
  const Lock held(mutex_);
  return down_;
}

void SimDisk::schedule(Fault fault, uint64_t nth) {
  const Lock held(mutex_);
  scheduled_ = fault;
  calls_until_fault_ = nth;
}

void SimDisk::fail(Call call, std::string path_part, uint64_t times) {
  const Lock held(mutex_);
  rules_.push_back({call, std::move(path_part), times});
}

void SimDisk::disarm() {
  const Lock held(mutex_);
  calls_until_fault_ = 0;
  rules_.clear();
}

uint64_t SimDisk::failures() const {
  const Lock held(mutex_);
  return failures_;
}

void SimDisk::set_free_bytes(uint64_t bytes) {
  const Lock held(mutex_);
  capacity_ = bytes == kUnlimited ? kUnlimited : used_bytes(*root_) + bytes;
}

void SimDisk::stall(bool stalled) {
  const Lock held(mutex_);
  stalled_ = stalled;
  changed_.notify_all();
}

void SimDisk::blank_mappings() {
  const Lock held(mutex_);
  blank_mappings_ = true;
}

void SimDisk::mount_as(std::string network_file_system) {
  const Lock held(mutex_);
  network_file_system_ = std::move(network_file_system);
}

void SimDisk::flip_bit(const std::string& path, uint64_t offset, unsigned bit) {
  const Lock held(mutex_);
  const NodePtr node = find(path);
  require(node != nullptr, "no such file to damage");
  node->content.flip_bit(offset, bit);
}

std::map<std::string, std::string> SimDisk::files(const std::string& directory) const {
  const Lock held(mutex_);
  std::map<std::string, std::string> found;
  if (const NodePtr top = find(directory)) {
    walk(*top, directory, [&](SimNode& node, const std::string& path) {
      if (!node.is_directory) found[path] = *node.content.cache();
    });
  }
  return found;
}

Result<std::unique_ptr<File>> SimDisk::open(const std::string& path, Open mode) {
  const Lock held(mutex_);
  return enter(Call::open, path)
      .and_then([&] { return parent_of(path); })
      .and_then([&](const NodePtr& parent) -> Result<std::unique_ptr<File>> {
        if (mode == Open::create) {
          parent->entries.change({{name_of(path), std::make_shared<SimNode>()}});
        }
        NodePtr node = find(path);
        if (!node) return missing(path);
        require(node->is_directory == (mode == Open::directory), "the wrong kind of file");
        return std::make_unique<SimFile>(*this, std::move(node), path, mode == Open::direct);
      });
}

Result<std::vector<std::string>> SimDisk::list(const std::string& directory) {
  const Lock held(mutex_);
  return enter(Call::list, directory).and_then([&]() -> Result<std::vector<std::string>> {
    const NodePtr node = find(directory);
    if (!node) return missing(directory);
    std::vector<std::string> names;
    for (const auto& [name, child] : node->entries.names()) names.push_back(name);
    std::ranges::reverse(names);  // Callers may not count on an order.
    return names;
  });
}

Result<void> SimDisk::make_directory(const std::string& path) {
  const Lock held(mutex_);
  return enter(Call::change_name, path)
      .and_then([&] { return parent_of(path); })
      .map([&](const NodePtr& parent) {
        if (find(path)) return;
        parent->entries.change(
            {{name_of(path), std::make_shared<SimNode>(SimNode{.is_directory = true})}});
      });
}

Result<void> SimDisk::rename(const std::string& from, const std::string& to) {
  const Lock held(mutex_);
  if (auto entered = enter(Call::change_name, from); !entered) return entered;
  const NodePtr node = find(from);
  if (!node) return missing(from);
  const NodePtr parent = *parent_of(from);
  require(parent == parent_of(to).value_or(nullptr), "a rename leaves its directory");
  parent->entries.change({{name_of(from), nullptr}, {name_of(to), node}});
  return {};
}

Result<void> SimDisk::remove(const std::string& path) {
  const Lock held(mutex_);
  return enter(Call::change_name, path).map([&] {
    if (find(path)) (*parent_of(path))->entries.change({{name_of(path), nullptr}});
  });
}

std::optional<std::string> SimDisk::network_file_system(const std::string& /*directory*/) {
  const Lock held(mutex_);
  return network_file_system_;
}

Result<std::unique_ptr<WriteQueue>> SimDisk::make_queue(Queue /*kind*/) {
  return std::make_unique<SimQueue>(*this);
}

}  // namespace spool::test
