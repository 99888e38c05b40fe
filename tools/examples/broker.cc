#include <spool/broker.h>

#include <iostream>

int main() {
  auto broker = spool::Broker::open("spool-data").value();
  broker.create_topic("orders").value();
  broker.send("orders", {.body = "2 coffees", .tag = "order", .key = "42"}).value();

  auto billing = broker.join({.group = "billing", .topics = {"orders"}}).value();
  for (auto& order : spool::must(billing.receive({.max = 10}))) {
    std::cout << order.key() << ": " << order.body() << '\n';
    spool::must(order.ack());  // Or order.retry("why"). Until then, a crash brings it back.
  }
}
