// A stage that copies each temperature reading from one topic to another exactly once, however
// often it is killed and run again: the copies and the cursor move commit as one batch.
#include <spool/store.h>

#include <iostream>
#include <string>

int main() try {
  auto store = spool::Store::open("spool-data").value();
  const auto raw = store.create_topic("raw", {.queues = 1}).value().queue(0);
  const auto clean = store.create_topic("clean", {.queues = 1}).value().queue(0);

  // Pipelined: the last ticket vouches for all before it.
  for (int i = 0; i < 9'999; ++i) {
    store.append_async(raw, {.body = std::to_string(i), .tag = i % 2 == 0 ? "temp" : "rpm"})
        .value();
  }
  store.append_async(raw, {.body = "stop", .tag = "rpm"}).value().wait().value();

  const spool::Cursor cursor{"cleaner", raw};
  for (uint64_t from = store.open_cursor(cursor).value().floor;;) {
    const auto page = store.read(raw, from, {.tags = "temp", .max_messages = 512}).value();
    if (page.next_offset() == from) break;

    spool::Batch batch;
    for (const auto& message : page) batch.append(clean, {.body = message.body()});
    batch.expect_floor(cursor, from);               // Else Errc::conflict, and nothing is stored.
    batch.ack(cursor, {from, page.next_offset()});  // Covers what the filter left out, too.
    store.commit(batch).value();
    from = page.next_offset();
  }
  std::cout << store.topic("clean").value().queues[0].end << " clean readings\n";
} catch (const spool::Exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
