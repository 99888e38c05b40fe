#include <spool/store.h>

#include <iostream>

int main() {
  auto store = spool::Store::open("spool-data").value();
  auto queue = store.create_topic("orders").value().queue(0);

  // Each append returns once its message is on stable storage.
  store.append(queue, {.body = "2 coffees", .tag = "order", .key = "42"}).value();
  store.append(queue, {.body = "7.40 EUR", .tag = "pay", .key = "42"}).value();

  const auto page = store.read(queue, 0, {.tags = "order || pay"}).value();
  for (const auto& message : page) std::cout << message.offset() << ' ' << message.body() << '\n';
}
