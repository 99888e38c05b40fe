#include "spool/selector.h"

#include "broker/selector_syntax.h"

namespace spool {
namespace {

class Stored final : public sql::Subject {
 public:
  explicit Stored(const MessageView& message) : message_(message) {}
  std::string_view tag() const override { return message_.tag(); }
  std::optional<std::string_view> property(std::string_view name) const override {
    return message_.property(name);
  }

 private:
  const MessageView& message_;
};

class Listed final : public sql::Subject {
 public:
  Listed(std::string_view tag, std::span<const Property> properties)
      : tag_(tag), properties_(properties) {}
  std::string_view tag() const override { return tag_; }
  std::optional<std::string_view> property(std::string_view name) const override {
    for (const Property& each : properties_) {
      if (each.name == name) return each.value;
    }
    return std::nullopt;
  }

 private:
  std::string_view tag_;
  std::span<const Property> properties_;
};

}  // namespace

struct Selector::Program {
  sql::Node root;
  std::string text;
};

Result<Selector> Selector::parse(std::string_view text) {
  if (text.size() > kMaxSelectorBytes) {
    return fail(Errc::too_large, "the selector is ", text.size(), " bytes; the limit is ",
                kMaxSelectorBytes);
  }
  SPOOL_ASSIGN(const auto tokens, sql::tokenize(text));
  Selector selector;
  if (tokens.front().kind == sql::Token::Kind::end) return selector;
  SPOOL_ASSIGN(auto root, sql::parse(tokens));
  selector.program_ = std::make_shared<const Program>(Program{std::move(root), sql::spell(tokens)});
  return selector;
}

bool Selector::matches(const MessageView& message) const {
  return matches_all() || sql::holds(program_->root, Stored(message));
}

bool Selector::matches(std::string_view tag, std::span<const Property> properties) const {
  return matches_all() || sql::holds(program_->root, Listed(tag, properties));
}

std::string Selector::text() const { return matches_all() ? std::string() : program_->text; }

}  // namespace spool
