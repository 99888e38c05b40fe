#include "broker/history.h"

#include "io/bytes.h"
#include "spool/delivery.h"

namespace spool {
namespace broker {

History History::of(const Chunk& chunk, const MessageView& message) {
  if (!chunk.copies) {
    return {chunk.page.queue().topic,
            message.queue(),
            message.offset(),
            message.timestamp(),
            message.id(),
            0,
            {}};
  }
  io::Decoder in(message.annotation());
  return {in.text(),   static_cast<uint32_t>(in.number()),
          in.number(), Timestamp(std::chrono::milliseconds(in.number())),
          in.text(),   static_cast<uint32_t>(in.number()),
          in.text()};
}

std::string History::encode() const {
  size_t kept = std::min(error.size(), kMaxErrorBytes);
  while (kept != 0 && kept < error.size() && (error[kept] & 0xC0) == 0x80)
    --kept;  // Not inside a character.
  std::string bytes;
  io::Encoder out(bytes);
  out.text(topic);
  out.number(queue);
  out.number(offset);
  out.number(static_cast<uint64_t>(timestamp.time_since_epoch().count()));
  out.text(id);
  out.number(attempts);
  out.text(error.substr(0, kept));
  return bytes;
}

}  // namespace broker

using broker::History;

std::string_view Received::id() const { return History::of(*chunk_, *view_).id; }
std::string_view Received::topic() const { return History::of(*chunk_, *view_).topic; }
uint32_t Received::queue() const { return History::of(*chunk_, *view_).queue; }
uint64_t Received::offset() const { return History::of(*chunk_, *view_).offset; }
Timestamp Received::timestamp() const { return History::of(*chunk_, *view_).timestamp; }
uint32_t DeadLetter::attempts() const { return History::of(*chunk_, *view_).attempts; }
std::string_view DeadLetter::error() const { return History::of(*chunk_, *view_).error; }

}  // namespace spool
