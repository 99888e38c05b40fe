// Evaluates a selector's tree against one message, without allocating.
#include <functional>

#include "broker/selector_syntax.h"

namespace spool::sql {
namespace {

// In this order AND is the minimum and OR the maximum.
enum class Truth { no, unknown, yes };

Truth truth(bool value) { return value ? Truth::yes : Truth::no; }
Truth negate(Truth value) { return value == Truth::unknown ? value : truth(value == Truth::no); }

bool is_text(const Node& node) {
  return node.op == Op::string || node.op == Op::tag || node.op == Op::property;
}
bool is_number(const Node& node) {
  return node.op == Op::number || node.op == Op::plus || node.op == Op::minus;
}

template <class T, class Compare>
Truth compare(const std::optional<T>& left, const std::optional<T>& right, Compare test) {
  return left && right ? truth(test(*left, *right)) : Truth::unknown;
}

size_t after_character(std::string_view text, size_t at) {
  do ++at;
  while (at < text.size() && continues(text[at]));
  return at;
}

// Only the latest % is ever retried, which bounds the work by the product of the lengths.
bool like(std::string_view text, std::u16string_view pattern) {
  size_t t = 0, p = 0;
  size_t retry_t = 0, retry_p = 0;  // `retry_p` is 0 until there has been a %.
  while (t < text.size()) {
    const bool more = p < pattern.size();
    if (more && pattern[p] == kAnyRun) {
      retry_p = ++p;
      retry_t = t;
    } else if (more && pattern[p] == kAnyCharacter) {
      t = after_character(text, t);
      ++p;
    } else if (more && pattern[p] == static_cast<unsigned char>(text[t])) {
      ++t;
      ++p;
    } else if (retry_p != 0) {
      t = retry_t = after_character(text, retry_t);
      p = retry_p;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of(kAnyRun, p) == pattern.npos;
}

class Evaluator {
 public:
  explicit Evaluator(const Subject& subject) : subject_(subject) {}

  Truth test(const Node& node) const {
    const std::span<const Node> args = node.operands;
    switch (node.op) {
      case Op::yes: return Truth::yes;
      case Op::no: return Truth::no;
      case Op::tag:
      case Op::property: return flag(node);
      case Op::any: return chain(args, Truth::yes);
      case Op::all: return chain(args, Truth::no);
      case Op::negate: return negate(test(args[0]));
      case Op::is_null: return truth(is_null(args[0]));
      case Op::equal:
      case Op::in: return one_of(args[0], args.subspan(1));
      case Op::less: return order(args[0], args[1], std::less());
      case Op::less_equal: return order(args[0], args[1], std::less_equal());
      case Op::greater: return order(args[0], args[1], std::greater());
      case Op::greater_equal: return order(args[0], args[1], std::greater_equal());
      case Op::between:
        return std::min(order(args[1], args[0], std::less_equal()),
                        order(args[0], args[2], std::less_equal()));
      case Op::contains:
      case Op::starts_with:
      case Op::ends_with:
      case Op::like: return search(node);
      default: return Truth::unknown;  // NULL: the parser lets no other value stand as a condition.
    }
  }

 private:
  std::optional<std::string_view> text(const Node& node) const {
    if (node.op == Op::string) return node.text;
    if (node.op == Op::property) return subject_.property(node.text);
    const std::string_view tag = subject_.tag();
    return tag.empty() ? std::nullopt : std::optional(tag);
  }

  std::optional<Number> number(const Node& node) const {
    if (node.op == Op::number) return node.number;
    if (is_text(node)) {
      const auto value = text(node);
      return value ? to_number(*value) : std::nullopt;
    }
    const auto value = number(node.operands[0]);
    return value && node.op == Op::minus ? -*value : value;
  }

  Truth flag(const Node& node) const {
    const std::string_view value = text(node).value_or("");
    if (equal_ignoring_case(value, "TRUE")) return Truth::yes;
    return equal_ignoring_case(value, "FALSE") ? Truth::no : Truth::unknown;
  }

  bool is_null(const Node& node) const {
    if (is_text(node)) return !text(node);
    return is_number(node) ? !number(node) : test(node) == Truth::unknown;
  }

  Truth chain(std::span<const Node> links, Truth decisive) const {
    Truth result = negate(decisive);
    for (const Node& link : links) {
      const Truth value = test(link);
      if (value == decisive) return value;
      if (value == Truth::unknown) result = value;
    }
    return result;
  }

  template <class Compare>
  Truth order(const Node& left, const Node& right, Compare how) const {
    return compare(number(left), number(right), how);
  }

  Truth equal(const Node& left, const Node& right) const {
    if (is_number(left) || is_number(right)) return order(left, right, std::equal_to());
    if (is_text(left) && is_text(right)) return compare(text(left), text(right), std::equal_to());
    const Truth a = test(left), b = test(right);
    return a == Truth::unknown || b == Truth::unknown ? Truth::unknown : truth(a == b);
  }

  Truth one_of(const Node& left, std::span<const Node> choices) const {
    Truth result = Truth::no;
    for (const Node& choice : choices) {
      result = std::max(result, equal(left, choice));
      if (result == Truth::yes) break;
    }
    return result;
  }

  Truth search(const Node& node) const {
    const auto value = text(node.operands[0]);
    if (!value) return Truth::unknown;
    switch (node.op) {
      case Op::contains: return truth(value->find(node.text) != value->npos);
      case Op::starts_with: return truth(value->starts_with(node.text));
      case Op::ends_with: return truth(value->ends_with(node.text));
      default: return truth(like(*value, node.pattern));
    }
  }

  const Subject& subject_;
};

}  // namespace

bool holds(const Node& condition, const Subject& subject) {
  return Evaluator(subject).test(condition) == Truth::yes;
}

}  // namespace spool::sql
