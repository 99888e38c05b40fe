// The command line: every option and its help. What the subcommands do is in their own files.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <functional>
#include <map>

#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/output.h"

namespace spool::cli {
namespace {

// CLI11 alone would read "010" as octal and "-1" as the largest number.
CLI::Validator decimal() {
  const auto check = [](std::string& text) -> std::string {
    if (text.empty() || text.find_first_not_of("0123456789") != std::string::npos) {
      return "\"" + text + "\" is not a whole number from 0";
    }
    text.erase(0, std::min(text.find_first_not_of('0'), text.size() - 1));
    return "";
  };
  return {check, ""};
}

template <class T>
CLI::Option* add_number(CLI::App& app, const std::string& name, T& value, const std::string& help) {
  return app.add_option(name, value, help)->transform(decimal())->type_name("N");
}

template <class T>
CLI::Option* add_size(CLI::App& app, const std::string& name, T& value, const std::string& help) {
  const auto to_bytes = [](std::string& text) -> std::string {
    const std::string given = text;
    try {
      // The same two traps as above.
      if (text == "0" || (!text.empty() && text[0] >= '1' && text[0] <= '9')) {
        return CLI::AsSizeValue(true)(text);
      }
    } catch (const CLI::ValidationError&) {  // NOLINT(bugprone-empty-catch): reworded below.
    }
    return "\"" + given + "\" is not a size such as 4096, 512KiB or 64MiB";
  };
  return app.add_option(name, value, help)
      ->transform(CLI::Validator(to_bytes, ""))
      ->type_name("SIZE");
}

template <class T>
void add_choice(CLI::App& app, const std::string& name, T& value,
                const std::vector<std::pair<std::string, T>>& choices, const std::string& help) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.push_back(choice.first);
  const auto set = [&value, choices](const std::string& given) {
    value = std::ranges::find(choices, given, &std::pair<std::string, T>::first)->second;
  };
  app.add_option_function<std::string>(name, set, help + " (default " + names.front() + ")")
      ->check(CLI::IsMember(names).description(""))
      ->type_name(CLI::detail::join(names, "|"));
}

void add_format(CLI::App& app, Format& format) {
  add_choice(app, "--format", format,
             {{"lines", Format::lines}, {"jsonl", Format::jsonl}, {"raw", Format::raw}},
             "A body a line, a JSON object a line, or bare bytes");
}

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(1)->fallthrough();
    app_.set_version_flag("--version", "spool " SPOOL_VERSION);
    app_.footer("Example:\n  echo hello | spool produce greetings && spool read greetings");
    add_globals();
    add_produce();
    add_read();
    add_topic();
    add_stats();
    add_bench();
  }

  int execute(int count, char** words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::Success& shown) {
      return app_.exit(shown);
    } catch (const CLI::ParseError& wrong) {
      const std::vector<std::string> unknown = app_.remaining(true);
      complain((unknown.empty() ? wrong.what()
                                : "unknown command or option \"" + unknown.front() + "\"") +
               std::string("; see --help"));
      return 2;
    }
    action_();
    return 0;
  }

 private:
  template <class Arguments>
  CLI::App& add_command(CLI::App& parent, const std::string& name, const std::string& help,
                        const std::string& example, void (*run)(const Globals&, const Arguments&),
                        const Arguments& arguments) {
    CLI::App& command = *parent.add_subcommand(name, help);
    command.footer(
        "The options of \"spool --help\", such as --dir, work here too.\n\nExample:\n  " + example);
    command.callback([this, run, &arguments] {
      action_ = [this, run, &arguments] { run(globals_, arguments); };
    });
    return command;
  }

  void add_globals() {
    Options& options = globals_.options;
    app_.add_option("--dir", globals_.directory, "The store (default ./spool-data)")
        ->envname("SPOOL_DIR")
        ->type_name("DIR");
    add_choice(app_, "--io", options.io,
               {{"auto", IoMode::automatic}, {"uring", IoMode::uring}, {"pwrite", IoMode::pwrite}},
               "How to write the log");
    app_.add_flag_callback(
        "--buffered", [&options] { options.direct_io = false; },
        "Write through the page cache; commits are still flushed");
    add_size(app_, "--segment-size", options.segment_bytes,
             "Size of new log files (default that of the newest, or 64MiB)");
    add_size(app_, "--memory", options.memory_budget, "Memory budget (default 64MiB)");
    add_size(app_, "--max-body", options.max_body_bytes, "Largest body to accept (default 4MiB)");
    app_.add_flag("--allow-network-disk", options.allow_network_disk,
                  "Use NFS, SMB or FUSE; safe only from one machine");
  }

  void add_produce() {
    CLI::App& command =
        add_command(app_, "produce", "Store a file or standard input as messages",
                    "spool produce orders orders.txt --tag order", produce, produce_);
    command.add_option("TOPIC", produce_.topic, "Created, with 4 queues, if it is new")->required();
    command.add_option("FILE", produce_.file, "Default: standard input");
    add_format(command, produce_.format);
    command.add_option("--tag", produce_.tag, "The tag, unless a JSON line has its own");
    command.add_option("--key", produce_.key, "The key, likewise; it chooses the queue");
    add_number(command, "--queue", produce_.queue,
               "The queue, likewise (default: by key, else in turn)");
    command.add_flag("--print-acks", produce_.print_acks,
                     "Print \"QUEUE OFFSET\" for each message once it is flushed");
  }

  void add_read() {
    CLI::App& command =
        add_command(app_, "read", "Print messages in the order they were committed",
                    "spool read orders --tags 'order || pay' --max 10", read, read_);
    command.add_option("TOPIC", read_.topic, "The topic to read")->required();
    add_number(command, "--queue", read_.queue, "Only this queue");
    command.add_option("--from", read_.from,
                       "earliest (default), latest, an offset or an RFC 3339 time");
    command.add_option("--tags", read_.tags, "Only these tags: 'a || b'");
    add_number(command, "--max", read_.max, "Stop after this many");
    command.add_flag("--follow", read_.follow, "Wait for more until interrupted");
    add_format(command, read_.format);
  }

  void add_topic() {
    CLI::App& topic = *app_.add_subcommand("topic", "Create, list, show, grow or delete topics");
    topic.require_subcommand(1)->footer("Example:\n  spool topic create orders --queues 16");
    const auto named = [&](const std::string& name, const std::string& help,
                           const std::string& rest,
                           void (*run)(const Globals&, const TopicArguments&)) -> CLI::App& {
      CLI::App& command =
          add_command(topic, name, help, "spool topic " + name + " orders" + rest, run, topic_);
      command.add_option("NAME", topic_.name, "Any UTF-8, up to 255 bytes")->required();
      return command;
    };
    add_number(named("create", "Create a topic, unless it exists", " --queues 16", topic_create),
               "--queues", topic_.queues, "How many queues (default 4)");
    add_command(topic, "list", "List the topics", "spool topic list --json", topic_list, topic_)
        .add_flag("--json", topic_.json, "Print JSON");
    named("show", "Show a topic's queues and cursors", "", topic_show)
        .add_flag("--json", topic_.json, "Print JSON");
    add_number(named("set", "Add queues to a topic", " --queues 32", topic_set), "--queues",
               topic_.queues, "How many it should have; keys then map to other queues")
        ->required();
    named("delete", "Delete a topic and its messages", " --yes", topic_delete)
        .add_flag("--yes", topic_.yes, "Do not ask");
  }

  void add_stats() {
    add_command(app_, "stats", "Show what the store holds and how it was opened",
                "spool stats --json", stats, stats_)
        .add_flag("--json", stats_.json, "Print JSON");
  }

  void add_bench() {
    CLI::App& command = add_command(app_, "bench", "Measure the disk under --dir, then Spool on it",
                                    "spool bench --dir /mnt/nvme --sizes 256,4KiB", bench, bench_);
    add_size(command, "--sizes", bench_.body_sizes, "Body sizes (default 128,1KiB,16KiB)")
        ->delimiter(',');
    add_size(command, "--bytes", bench_.bytes, "How much each run writes (default 1GiB)");
    command.add_flag("--json", bench_.json, "Print JSON");
  }

  CLI::App app_{"Spool: a persistent message store that flushes every message.", "spool"};
  Globals globals_;
  ProduceArguments produce_;
  ReadArguments read_;
  TopicArguments topic_;
  StatsArguments stats_;
  BenchArguments bench_;
  std::function<void()> action_;
};

}  // namespace
}  // namespace spool::cli

int main(int count, char** words) {
  using namespace spool::cli;
  try {
    watch_signals();
    return CommandLine().execute(count, words);
  } catch (const ClosedPipe&) {
    return 0;
  } catch (const spool::Exception& failure) {
    complain(failure.what());
    return exit_status(failure.error().code);
  } catch (const std::exception& failure) {
    complain(failure.what());
    return 1;
  }
}
