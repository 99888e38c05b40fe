// The subcommands, and what they share. They report failure by throwing `spool::Exception`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "spool/store.h"

namespace spool::cli {

enum class Format { lines, jsonl, raw };

struct Globals {
  std::string directory = "spool-data";
  Options options;
};

[[noreturn]] void raise(Errc code, std::string message);
int exit_status(Errc code);

// Only commands that add something may create the store.
enum class Create { no, yes };
Store open_store(const Globals& globals, Create create);

struct ProduceArguments {
  std::string topic;
  std::string file = "-";
  Format format = Format::lines;
  std::string tag;
  std::string key;
  std::optional<uint32_t> queue;
  bool print_acks = false;
};
void produce(const Globals& globals, const ProduceArguments& arguments);

struct ReadArguments {
  std::string topic;
  std::optional<uint32_t> queue;
  std::string from = "earliest";
  std::string tags;
  uint64_t max = UINT64_MAX;
  bool follow = false;
  Format format = Format::lines;
};
void read(const Globals& globals, const ReadArguments& arguments);

struct TopicArguments {
  std::string name;
  std::optional<uint32_t> queues;
  bool json = false;
  bool yes = false;
};
void topic_create(const Globals& globals, const TopicArguments& arguments);
void topic_list(const Globals& globals, const TopicArguments& arguments);
void topic_show(const Globals& globals, const TopicArguments& arguments);
void topic_set(const Globals& globals, const TopicArguments& arguments);
void topic_delete(const Globals& globals, const TopicArguments& arguments);

struct StatsArguments {
  bool json = false;
};
void stats(const Globals& globals, const StatsArguments& arguments);

struct BenchArguments {
  std::vector<uint64_t> body_sizes{128, 1024, 16384};
  uint64_t bytes = uint64_t{1} << 30;
  bool json = false;
};
void bench(const Globals& globals, const BenchArguments& arguments);

}  // namespace spool::cli
