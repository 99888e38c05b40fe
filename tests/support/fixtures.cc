#include "support/fixtures.h"

#include <algorithm>

namespace spool::test {

::testing::AssertionResult is_error(const Error* error, Errc code, Parts parts) {
  if (error == nullptr) return ::testing::AssertionFailure() << "it succeeded";
  const auto mentioned = [&](std::string_view part) {
    return error->message.find(part) != std::string::npos;
  };
  return ::testing::AssertionResult(error->code == code && std::ranges::all_of(parts, mentioned))
         << to_string(error->code) << ": " << error->message;
}

std::string numbered(uint64_t number, size_t bytes) {
  std::string body = std::to_string(number);
  body.resize(std::max(bytes, body.size()), '.');
  return body;
}

Strings numbered_range(uint64_t begin, uint64_t end, size_t bytes) {
  Strings all;
  for (uint64_t number = begin; number < end; ++number) all.push_back(numbered(number, bytes));
  return all;
}

Strings bodies(const Page& page) {
  Strings all;
  for (const MessageView& message : page) all.emplace_back(message.body());
  return all;
}

Strings read_all(const Store& store, const Queue& queue, std::string_view tags) {
  Strings all;
  for (uint64_t offset = 0;;) {
    const Page page = must(store.read(queue, offset, {.tags = tags}));
    if (page.empty()) return all;
    for (const MessageView& message : page) all.emplace_back(message.body());
    offset = page.next_offset();
  }
}

std::vector<Placement> append_all(Store& store, const Queue& queue, const Strings& bodies) {
  std::vector<Ticket> tickets;
  tickets.reserve(bodies.size());
  for (const std::string& body : bodies) tickets.push_back(must(store.append_async(queue, {body})));
  std::vector<Placement> placements;
  placements.reserve(bodies.size());
  for (const Ticket& ticket : tickets) placements.push_back(must(ticket.wait()).messages.at(0));
  return placements;
}

Store& StoreFixture::store() {
  if (!store_) store_ = must(try_open());
  if (!has_topic_) {
    has_topic_ = true;
    must(store_->create_topic("t", {.queues = 2}));
  }
  return *store_;
}

void StoreFixture::close() {
  must(store().close());
  drop();
}

void StoreFixture::reopen() {
  close();
  store();
}

Strings StoreFixture::segments() const {
  Strings paths;
  for (const std::string& name : must(options.disk->list(path + "/log"))) {
    if (name.ends_with(".seg")) paths.push_back(path + "/log/" + name);
  }
  std::ranges::sort(paths);
  return paths;
}

std::pair<std::string, uint64_t> StoreFixture::locate(uint64_t position) const {
  std::pair<std::string, uint64_t> found;
  for (const std::string& segment : segments()) {
    const uint64_t base = std::stoull(segment.substr(segment.rfind('/') + 1));
    if (base <= position) found = {segment, position - base};
  }
  return found;
}

OnSimDisk::OnSimDisk() {
  path = "/store";
  options.disk = &disk;
  options.threads = false;
}

void OnSimDisk::kill() {
  disk.kill();
  drop();
  disk.restart();
}

void OnSimDisk::cut_power() {
  disk.cut_power();
  drop();
  disk.restart();
}

OnEachBackEnd::OnEachBackEnd() {
  options.io = GetParam().io;
  options.direct_io = GetParam().direct;
}

INSTANTIATE_TEST_SUITE_P(Io, OnEachBackEnd,
                         ::testing::Values(BackEnd{"UringDirect", IoMode::automatic, true},
                                           BackEnd{"UringBuffered", IoMode::automatic, false},
                                           BackEnd{"PwriteDirect", IoMode::pwrite, true},
                                           BackEnd{"PwriteBuffered", IoMode::pwrite, false}),
                         [](const auto& tested) { return std::string(tested.param.name); });

}  // namespace spool::test
