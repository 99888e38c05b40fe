#include <absl/time/time.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <queue>
#include <variant>

#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/jsonl.h"
#include "cli/output.h"

namespace spool::cli {
namespace {

struct Latest {};
using Start = std::variant<uint64_t, Timestamp, Latest>;

Start parse_start(const std::string& text) {
  if (text == "earliest") return uint64_t{0};
  if (text == "latest") return Latest{};
  uint64_t offset = 0;
  const char* const end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, offset);
  if (parsed.ec == std::errc() && parsed.ptr == end) return offset;

  std::string rfc3339 = text;
  constexpr size_t kDateLength = 10;
  if (text.size() > kDateLength && text[kDateLength] == ' ') rfc3339[kDateLength] = 'T';
  absl::Time time;
  if (!absl::ParseTime(absl::RFC3339_full, rfc3339, &time, nullptr)) {
    raise(Errc::invalid_argument,
          fmt::format("--from \"{}\" is not earliest, latest, an offset, or a time with its zone "
                      "such as 2027-01-31T09:00:00Z",
                      text));
  }
  const absl::Duration rounded = absl::Ceil(time - absl::UnixEpoch(), absl::Milliseconds(1));
  return Timestamp(std::chrono::milliseconds(absl::ToInt64Milliseconds(rounded)));
}

std::vector<QueueOffset> starting_points(const Store& store, const ReadArguments& arguments,
                                         const Start& start) {
  const Topic topic = must(store.topic(arguments.topic));
  // An offset need be within only the longest queue; the others then have nothing to show.
  const auto longest = std::ranges::max_element(topic.queues, {}, &OffsetRange::end);
  const Queue probe = topic.queue(arguments.queue.value_or(longest - topic.queues.begin()));
  const auto* const offset = std::get_if<uint64_t>(&start);
  const auto tried = store.read(probe, offset != nullptr ? *offset : 0,
                                {.tags = arguments.tags, .max_messages = 1});
  // Damage is reported when the read comes to it.
  if (!tried && tried.error().code != Errc::corrupt) throw Exception(tried.error());

  std::vector<QueueOffset> points;
  for (uint32_t index = 0; index < topic.queues.size(); ++index) {
    if (arguments.queue.value_or(index) != index) continue;
    QueueOffset point{topic.queue(index), topic.queues[index].end};
    if (offset != nullptr) point.offset = std::min(*offset, point.offset);
    if (const auto* time = std::get_if<Timestamp>(&start))
      point.offset = must(store.seek(point.queue, *time));
    points.push_back(std::move(point));
  }
  return points;
}

// Gives the messages of several queues in the order they were committed, as far as each had come
// when `topic` was taken, and moves `points` past them.
class Merge {
 public:
  Merge(const Store& store, const Topic& topic, std::vector<QueueOffset>& points,
        std::string_view tags)
      : store_(store),
        // The pages of all queues are held at once.
        options_{.tags = tags,
                 .max_messages = std::clamp<size_t>((size_t{1} << 18) / points.size(), 4, 2048),
                 .max_bytes = (size_t{16} << 20) / points.size()} {
    lanes_.reserve(points.size());
    for (QueueOffset& point : points) {
      push(lanes_.emplace_back(Lane{&point, topic.queues.at(point.queue.index).end}));
    }
  }

  // Valid until the next call.
  const MessageView* next() {
    if (last_ != nullptr) {
      ++last_->index;
      push(*last_);
    }
    last_ = heads_.empty() ? nullptr : heads_.top().second;
    if (last_ == nullptr) return nullptr;
    heads_.pop();
    return &last_->page[last_->index];
  }

  const Queue& queue() const { return last_->point->queue; }

 private:
  struct Lane {
    QueueOffset* point;
    uint64_t end;
    Page page{};
    size_t index = 0;
  };
  using Head = std::pair<uint64_t, Lane*>;

  void push(Lane& lane) {
    if (lane.index == lane.page.size() && lane.point->offset < lane.end) {
      lane.page = must(store_.read(lane.point->queue, lane.point->offset, options_));
      lane.index = 0;
      lane.point->offset = std::min(lane.page.next_offset(), lane.end);
    }
    if (lane.index == lane.page.size()) return;
    const MessageView& message = lane.page[lane.index];
    if (lane.page.next_offset() <= lane.end || message.offset() < lane.end) {
      heads_.emplace(message.position(), &lane);
    }
  }

  const Store& store_;
  const ReadOptions options_;
  std::vector<Lane> lanes_;
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads_;
  Lane* last_ = nullptr;
};

class MessagePrinter {
 public:
  explicit MessagePrinter(Format format) : format_(format) {}

  void add(const Queue& queue, const MessageView& message) {
    std::string& out = printer_.text();
    const size_t begin = out.size();
    if (format_ == Format::jsonl) {
      jsonl_.append(out, queue, message);
    } else {
      out += message.body();
      if (format_ == Format::lines) out += '\n';
    }
    if (terminal_) escape_from(begin);
    printer_.print_if_full();
  }

  void flush() { printer_.print_all(); }

 private:
  // Anyone may have written the message, so it must not be able to drive the terminal.
  void escape_from(size_t begin) {
    std::string& out = printer_.text();
    const std::string added = out.substr(begin);
    out.resize(begin);
    for (size_t at = 0; at < added.size();) {
      const size_t end = std::min(added.find('\n', at), added.size());
      out += printable(std::string_view(added).substr(at, end - at));
      if (end < added.size()) out += '\n';
      at = end + 1;
    }
  }

  const Format format_;
  const bool terminal_ = isatty(STDOUT_FILENO) != 0;
  Printer printer_;
  JsonlWriter jsonl_;
};

}  // namespace

void read(const Globals& globals, const ReadArguments& arguments) {
  const Start start = parse_start(arguments.from);
  const Store store = open_store(globals, Create::no);
  std::vector<QueueOffset> points = starting_points(store, arguments, start);
  const std::stop_token stop = interruption().get_token();
  MessagePrinter printer(arguments.format);
  try {
    for (uint64_t left = arguments.max; left > 0 && !stop.stop_requested();) {
      const Topic topic = must(store.topic(arguments.topic));
      while (!arguments.queue && points.size() < topic.queues.size()) {
        points.push_back({topic.queue(static_cast<uint32_t>(points.size())), 0});
      }
      Merge merge(store, topic, points, arguments.tags);
      for (; left > 0 && !stop.stop_requested(); --left) {
        const MessageView* const message = merge.next();
        if (message == nullptr) break;
        printer.add(merge.queue(), *message);
      }
      printer.flush();
      if (!arguments.follow || left == 0) return;
      must(store.wait(points, kForever, stop));
    }
  } catch (const Exception& failure) {
    printer.flush();
    if (failure.error().code != Errc::cancelled) throw;
  }
}

}  // namespace spool::cli
