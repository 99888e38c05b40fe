// What a store should hold, kept as simply as possible, and random batches that change it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "spool/store.h"
#include "support/dice.h"

namespace spool::test {

struct Model {
  // A digest stands for the messages, so that a copy for each batch is cheap.
  struct Messages {
    uint64_t count = 0;
    uint64_t digest = 0;

    void add(const Message& message, Timestamp time);
  };
  using CursorKey = std::pair<std::string, uint32_t>;
  struct Topic {
    std::vector<Messages> queues{};
    std::map<CursorKey, std::string> cursors{};  // One character an offset: 'x' if acknowledged.
  };
  struct Client {
    uint64_t sequence = 0;
    std::vector<uint64_t> offsets{};  // Of that batch's messages.
  };

  std::map<std::string, Topic> topics;
  std::map<std::string, std::string> table;
  std::map<std::string, Client> clients;
};

// All that a reader can see, as text. The two agree exactly when the store matches the model.
std::string describe(const Model& model);
Result<std::string> describe(const Store& store);

// A batch, and what must come of committing it.
struct Proposal {
  Batch batch{};
  Model after{};
  std::vector<uint64_t> offsets{};
  bool conflicts = false;
  bool duplicate = false;
};

// A random batch for a store in the state `before`, with bodies of up to `max_body_bytes`.
Proposal propose(Dice& dice, const Model& before, Timestamp now, size_t max_body_bytes);

}  // namespace spool::test
