#include <algorithm>
#include <charconv>
#include <queue>
#include <variant>

#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/listing.h"
#include "spool/selector.h"

namespace spool::cli {
namespace {

using From = std::variant<uint64_t, Start>;

From parse_from(const std::string& text) {
  uint64_t offset = 0;
  const char* const end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, offset);
  if (parsed.ec == std::errc() && parsed.ptr == end) return offset;
  try {
    return parse_start("--from", text);
  } catch (const Exception& wrong) {
    raise(wrong.error().code, wrong.error().message + "; nor is it an offset");
  }
}

std::vector<QueueOffset> starting_points(const Store& store, const ReadArguments& arguments,
                                         const From& from) {
  const Topic topic = must(store.topic(arguments.topic));
  // An offset need be within only the longest queue; the others then have nothing to show.
  const auto longest = std::ranges::max_element(topic.queues, {}, &OffsetRange::end);
  const Queue probe = topic.queue(arguments.queue.value_or(longest - topic.queues.begin()));
  const auto* const offset = std::get_if<uint64_t>(&from);
  const auto tried = store.read(probe, offset != nullptr ? *offset : 0,
                                {.tags = arguments.tags, .max_messages = 1});
  // Damage is reported when the read comes to it.
  if (!tried && tried.error().code != Errc::corrupt) throw Exception(tried.error());

  std::vector<QueueOffset> points;
  for (uint32_t index = 0; index < topic.queues.size(); ++index) {
    if (arguments.queue.value_or(index) != index) continue;
    points.push_back({topic.queue(index),
                      offset != nullptr ? std::min(*offset, topic.queues[index].end)
                                        : offset_at(store, topic, index, std::get<Start>(from))});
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

}  // namespace

void read(const Globals& globals, const ReadArguments& arguments) {
  const From from = parse_from(arguments.from);
  const Selector where = must(Selector::parse(arguments.where));
  const Broker broker = open_broker(globals, Create::no);
  const Store& store = broker.store();
  std::vector<QueueOffset> points = starting_points(store, arguments, from);
  const std::stop_token stop = interruption().get_token();
  MessageFormatter formatter(arguments.format);
  Printer printer;
  try {
    for (uint64_t left = arguments.max; left > 0 && !stop.stop_requested();) {
      const Topic topic = must(store.topic(arguments.topic));
      while (!arguments.queue && points.size() < topic.queues.size()) {
        points.push_back({topic.queue(static_cast<uint32_t>(points.size())), 0});
      }
      Merge merge(store, topic, points, arguments.tags);
      while (left > 0 && !stop.stop_requested()) {
        const MessageView* const message = merge.next();
        if (message == nullptr) break;
        if (!where.matches(*message)) continue;
        formatter.append(printer.text(), *message, topic.name);
        printer.print_if_full();
        --left;
      }
      printer.print_all();
      if (!arguments.follow || left == 0) return;
      must(store.wait(points, kForever, stop));
    }
  } catch (const Exception& failure) {
    printer.print_all();
    if (failure.error().code != Errc::cancelled) throw;
  }
}

}  // namespace spool::cli
