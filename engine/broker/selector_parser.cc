// Turns a selector's tokens into a tree, and refuses what could never be meant.
#include "broker/selector_syntax.h"
#include "spool/selector.h"

namespace spool::sql {
namespace {

using Kind = Token::Kind;

// A property has no type of its own: it is read as whatever it is compared with.
enum class Type { null, string, number, condition, property };

Type type_of(const Node& node) {
  switch (node.op) {
    case Op::null: return Type::null;
    case Op::string: return Type::string;
    case Op::number:
    case Op::plus:
    case Op::minus: return Type::number;
    case Op::tag:
    case Op::property: return Type::property;
    default: return Type::condition;
  }
}

bool can_be(const Node& node, Type type) {
  return type_of(node) == type || type_of(node) == Type::property;
}

Node wrap(Op op, Node operand) {
  Node node{.op = op, .column = operand.column};
  node.operands.push_back(std::move(operand));
  return node;
}

Result<void> check_condition(const Node& node) {
  if (can_be(node, Type::condition) || node.op == Op::null) return {};
  return bad(node.column, "expected a condition, not a lone value");
}

Result<void> check_comparison(const Node& node) {
  const bool ordering = node.op != Op::equal && node.op != Op::in;
  const Node& left = node.operands[0];
  for (const Node& each : node.operands) {
    if (each.op == Op::null) return bad(each.column, "use IS NULL or IS NOT NULL to test for NULL");
    if (ordering && !can_be(each, Type::number))
      return bad(each.column, "only numbers can be ordered");
    if (type_of(left) != Type::property && !can_be(each, type_of(left))) {
      return bad(each.column, "cannot compare values of different types");
    }
  }
  return {};
}

Result<std::u16string> compile_like(const Token& pattern, std::string_view escape) {
  std::u16string compiled;
  for (std::string_view rest = pattern.value; !rest.empty(); rest.remove_prefix(1)) {
    const bool escaped = !escape.empty() && rest.starts_with(escape);
    if (escaped) {
      rest.remove_prefix(escape.size());
      if (!rest.starts_with('%') && !rest.starts_with('_') && !rest.starts_with(escape)) {
        return bad(pattern.column, "the escape character must be followed by %, _ or itself");
      }
    }
    char16_t element = static_cast<unsigned char>(rest[0]);
    if (!escaped && rest[0] == '%') element = kAnyRun;
    if (!escaped && rest[0] == '_') element = kAnyCharacter;
    compiled += element;
  }
  return compiled;
}

class Parser {
 public:
  explicit Parser(std::span<const Token> tokens) : next_(tokens.data()) {}

  Result<Node> selector() {
    SPOOL_ASSIGN(Node root, chain(Op::any, 0));
    if (next_->kind != Kind::end) return expected("an operator or the end");
    SPOOL_TRY(check_condition(root));
    return root;
  }

 private:
  // Names and strings keep their quotes, so none is spelled like a keyword or a symbol.
  bool accept(std::string_view spelling) {
    if (next_->spelling != spelling) return false;
    ++next_;
    return true;
  }

  tl::unexpected<Error> expected(std::string_view what) const {
    return bad(next_->column, "expected ", what, ", found ",
               next_->kind == Kind::end ? "the end" : next_->spelling);
  }

  static Result<void> check_depth(size_t depth) {
    if (depth <= kMaxSelectorDepth) return {};
    return fail(Errc::too_large, "the selector is nested too deeply; the limit is ",
                kMaxSelectorDepth);
  }

  Result<Node> chain(Op op, size_t depth) {
    Node node{.op = op, .column = next_->column};
    do {
      SPOOL_ASSIGN(Node link, op == Op::any ? chain(Op::all, depth) : negation(depth));
      node.operands.push_back(std::move(link));
    } while (accept(op == Op::any ? "OR" : "AND"));
    if (node.operands.size() == 1) return std::move(node.operands[0]);
    for (const Node& link : node.operands) SPOOL_TRY(check_condition(link));
    return node;
  }

  Result<Node> negation(size_t depth) {
    SPOOL_TRY(check_depth(depth));
    if (!accept("NOT")) return predicate(depth);
    SPOOL_ASSIGN(Node inner, negation(depth + 1));
    SPOOL_TRY(check_condition(inner));
    return wrap(Op::negate, std::move(inner));
  }

  Result<Node> predicate(size_t depth) {
    static constexpr auto kComparisons =
        std::to_array<std::pair<std::string_view, Op>>({{"=", Op::equal},
                                                        {"<>", Op::equal},
                                                        {"<", Op::less},
                                                        {"<=", Op::less_equal},
                                                        {">", Op::greater},
                                                        {">=", Op::greater_equal}});
    static constexpr auto kWords =
        std::to_array<std::pair<std::string_view, Op>>({{"BETWEEN", Op::between},
                                                        {"IN", Op::in},
                                                        {"LIKE", Op::like},
                                                        {"CONTAINS", Op::contains},
                                                        {"STARTSWITH", Op::starts_with},
                                                        {"ENDSWITH", Op::ends_with}});
    SPOOL_ASSIGN(Node left, operand(depth));
    for (const auto& [symbol, op] : kComparisons) {
      if (accept(symbol)) return finish(wrap(op, std::move(left)), symbol == "<>", depth);
    }
    if (accept("IS")) return finish(wrap(Op::is_null, std::move(left)), accept("NOT"), depth);
    const bool negated = accept("NOT");
    for (const auto& [word, op] : kWords) {
      if (accept(word)) return finish(wrap(op, std::move(left)), negated, depth);
    }
    if (negated) return expected("BETWEEN, IN, LIKE, CONTAINS, STARTSWITH or ENDSWITH");
    return left;
  }

  // Reads what follows a predicate's operator.
  Result<Node> finish(Node node, bool negated, size_t depth) {
    switch (node.op) {
      case Op::is_null:
        if (!accept("NULL")) return expected("NULL");
        break;
      case Op::between: SPOOL_TRY(bounds(node, depth)); break;
      case Op::in: SPOOL_TRY(list(node, depth)); break;
      case Op::like:
      case Op::contains:
      case Op::starts_with:
      case Op::ends_with: SPOOL_TRY(pattern(node)); break;
      default: SPOOL_TRY(add_operand(node, depth)); SPOOL_TRY(check_comparison(node));
    }
    if (negated) return wrap(Op::negate, std::move(node));
    return node;
  }

  Result<void> add_operand(Node& node, size_t depth) {
    SPOOL_ASSIGN(Node added, operand(depth));
    node.operands.push_back(std::move(added));
    return {};
  }

  Result<void> bounds(Node& node, size_t depth) {
    SPOOL_TRY(add_operand(node, depth));
    if (!accept("AND")) return expected("AND");
    SPOOL_TRY(add_operand(node, depth));
    const Node& low = node.operands[1];
    const Node& high = node.operands[2];
    if (low.op == Op::number && high.op == Op::number && low.number > high.number) {
      return bad(low.column, "the bounds of BETWEEN are reversed");
    }
    return check_comparison(node);
  }

  Result<void> list(Node& node, size_t depth) {
    // The left side is evaluated once for each choice, which nested conditions would multiply.
    if (type_of(node.operands[0]) == Type::condition)
      return bad(node.column, "a condition cannot be tested with IN");
    if (!accept("(")) return expected("(");
    do {
      SPOOL_TRY(add_operand(node, depth));
    } while (accept(","));
    if (!accept(")")) return expected("a comma or )");
    return check_comparison(node);
  }

  Result<void> pattern(Node& node) {
    if (!can_be(node.operands[0], Type::string))
      return bad(node.column, "only text can be searched");
    if (next_->kind != Kind::string) return expected("a 'string'");
    const Token& text = *next_++;
    if (node.op != Op::like) {
      node.text = text.value;
      return {};
    }
    std::string_view escape;
    if (accept("ESCAPE")) {
      size_t characters = 0;
      for (const char c : next_->value) characters += continues(c) ? 0U : 1U;
      if (next_->kind != Kind::string || characters != 1)
        return expected("a 'string' of one character");
      escape = (next_++)->value;
    }
    SPOOL_ASSIGN(node.pattern, compile_like(text, escape));
    return {};
  }

  Result<Node> operand(size_t depth) {
    SPOOL_TRY(check_depth(depth));
    Node node{.column = next_->column};
    if (accept("+")) return sign(Op::plus, node.column, depth);
    if (accept("-")) return sign(Op::minus, node.column, depth);
    if (accept("(")) {
      SPOOL_ASSIGN(node, chain(Op::any, depth + 1));
      if (!accept(")")) return expected("an operator or )");
      return node;
    }
    if (next_->kind == Kind::name) {
      node.op = next_->spelling == "TAGS" ? Op::tag : Op::property;
    } else if (next_->kind == Kind::string) {
      node.op = Op::string;
    } else if (next_->kind == Kind::number) {
      node.op = Op::number;
      node.number = *to_number(next_->spelling);
    } else if (next_->spelling == "TRUE" || next_->spelling == "FALSE") {
      node.op = next_->spelling == "TRUE" ? Op::yes : Op::no;
    } else if (next_->spelling != "NULL") {
      return expected("a name or a value");
    }
    node.text = (next_++)->value;
    return node;
  }

  Result<Node> sign(Op op, size_t column, size_t depth) {
    SPOOL_ASSIGN(Node node, operand(depth + 1));
    if (!can_be(node, Type::number)) return bad(node.column, "only a number can have a sign");
    node.column = column;
    if (node.op != Op::number) return wrap(op, std::move(node));
    if (op == Op::minus) node.number = -node.number;  // Folded, so that BETWEEN sees its bounds.
    return node;
  }

  const Token* next_;  // Never passes the end token.
};

}  // namespace

Result<Node> parse(std::span<const Token> tokens) { return Parser(tokens).selector(); }

}  // namespace spool::sql
