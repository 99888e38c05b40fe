#include "spool/selector.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

namespace spool {
namespace {

constexpr auto kProperties = std::to_array<Property>({{"a", "1"},
                                                      {"b", "1.5"},
                                                      {"s", "it's 5%"},
                                                      {"on", "True"},
                                                      {"big", "9007199254740993"},
                                                      {"x.y", ""},
                                                      {"城市", "杭州"},
                                                      {"nan", "nan"}});

// 'T', 'F', or 'U' when neither the condition nor its negation delivers.
char truth_of(const std::string& text) {
  if (must(Selector::parse(text)).matches("paid", kProperties)) return 'T';
  return must(Selector::parse("NOT (" + text + ")")).matches("paid", kProperties) ? 'F' : 'U';
}

std::string repeat(std::string_view part, size_t times) {
  std::string text;
  while (times-- > 0) text += part;
  return text;
}

std::string refusal(const std::string& text, Errc code) {
  const auto result = Selector::parse(text);
  if (result) return "accepted";
  EXPECT_EQ(result.error().code, code) << text;
  return result.error().message;
}

TEST(Selector, BlankMatchesEverything) {
  for (const Selector& all : {Selector(), must(Selector::parse(" /* */ -- x"))}) {
    EXPECT_TRUE(all.matches_all());
    EXPECT_TRUE(all.matches("", {}));
    EXPECT_EQ(all.text(), "");
  }
  EXPECT_TRUE(must(Selector::parse("TAGS IS NULL")).matches("", {}));
}

TEST(Selector, Evaluates) {
  const auto cases =
      std::to_array<std::pair<const char*, char>>({{"a = 1.0", 'T'},
                                                   {"a = '1.0'", 'F'},
                                                   {"a != 1", 'F'},
                                                   {"b > 1", 'T'},
                                                   {"a >= b", 'F'},
                                                   {"-b < -a", 'T'},
                                                   {"a <= 1e0", 'T'},
                                                   {"s > 1", 'U'},
                                                   {"nan <> 1", 'U'},
                                                   {"z = 1", 'U'},
                                                   {"a = z", 'U'},
                                                   {"NULL", 'U'},
                                                   {"big = 9007199254740992", 'F'},
                                                   {"big > 9007199254740992.0", 'T'},
                                                   {"NOT a = 2", 'T'},
                                                   {"TRUE OR TRUE AND FALSE", 'T'},
                                                   {"z OR TRUE", 'T'},
                                                   {"z OR FALSE", 'U'},
                                                   {"z AND FALSE", 'F'},
                                                   {"on", 'T'},
                                                   {"on = FALSE", 'F'},
                                                   {"a = TRUE", 'U'},
                                                   {"z IS NULL", 'T'},
                                                   {"\"x.y\" IS NOT NULL", 'T'},
                                                   {"a BETWEEN -1 AND 1", 'T'},
                                                   {"b NOT BETWEEN 1 AND 2", 'F'},
                                                   {"a BETWEEN z AND 0", 'F'},
                                                   {"a IN ('x', 1)", 'T'},
                                                   {"a NOT IN (2, 3)", 'T'},
                                                   {"z NOT IN ('x')", 'U'},
                                                   {"TAGS = 'paid'", 'T'},
                                                   {"\"TAGS\" = 'paid'", 'U'},
                                                   {"s CONTAINS ''''", 'T'},
                                                   {"s CONTAINS ''", 'T'},
                                                   {"s STARTSWITH 'it'", 'T'},
                                                   {"s NOT ENDSWITH '%'", 'F'},
                                                   {"z NOT CONTAINS 'x'", 'U'},
                                                   {"城市 LIKE '_州'", 'T'},
                                                   {"城市 LIKE '%___'", 'F'},
                                                   {"s LIKE 'i%5!%' ESCAPE '!'", 'T'},
                                                   {"s LIKE 'i!%' ESCAPE '!'", 'F'},
                                                   {"s NOT LIKE 'it'", 'T'}});
  for (const auto& [text, expected] : cases) EXPECT_EQ(truth_of(text), expected) << text;
}

TEST(Selector, ExplainsErrors) {
  const auto cases = std::to_array<std::pair<const char*, std::string>>(
      {{"城市 == 1", "4: use = instead of =="},
       {"a && b", "3: use AND instead of &&"},
       {"a || b", "3: use OR instead of ||"},
       {"a = ‘x’", "5: use straight quotes, not curly ones"},
       {"a = 'x", "5: this string has no closing '"},
       {"a /*", "3: this comment has no closing */"},
       {"a = 1L", "5: 1L is not a decimal number in range"},
       {"a = NULL", "5: use IS NULL or IS NOT NULL to test for NULL"},
       {"a < 'x'", "5: only numbers can be ordered"},
       {"a BETWEEN 1 AND -1", "11: the bounds of BETWEEN are reversed"},
       {"1 = 'x'", "5: cannot compare values of different types"},
       {"a =", "4: expected a name or a value, found the end"},
       {"(a", "3: expected an operator or ), found the end"},
       {"a b", "3: expected an operator or the end, found b"},
       {"a OR 1", "6: expected a condition, not a lone value"},
       {"(a = 1) IN (TRUE)", "2: a condition cannot be tested with IN"},
       {"a LIKE '!' ESCAPE '!'", "8: the escape character must be followed by %, _ or itself"}});
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(refusal(text, Errc::invalid_argument), "bad selector at column " + expected);
  }
}

TEST(Selector, SpellsCanonically) {
  EXPECT_EQ(must(Selector::parse("not( a!=- -1 )/**/or b in('x''',2)--c")).text(),
            "NOT (a <> - -1) OR b IN ('x''', 2)");
}

TEST(Selector, Limits) {
  const std::string longest = repeat("a=2 OR ", 2340) + "a=01";
  ASSERT_EQ(longest.size(), kMaxSelectorBytes);
  EXPECT_EQ(truth_of(must(Selector::parse(longest)).text()), 'T');
  EXPECT_EQ(refusal(longest + " ", Errc::too_large),
            "the selector is 16385 bytes; the limit is 16384");
  EXPECT_EQ(truth_of(repeat("(", 64) + "on" + repeat(")", 64)), 'T');
  for (const char* opener : {"(", "NOT ", "+"}) {
    EXPECT_EQ(refusal(repeat(opener, 65) + "a", Errc::too_large),
              "the selector is nested too deeply; the limit is 64");
  }
  EXPECT_FALSE(
      must(Selector::parse("TAGS LIKE '" + repeat("%a", 99) + "b'")).matches(repeat("a", 999), {}));
}

TEST(Selector, TokenSoupIsRefusedOrRoundTrips) {
  const auto parts = std::to_array<const char*>(
      {"a",       "on",     "z",    "TAGS",   "1",       ".5",   "'%'",  "'",    "\"x.y\"",
       "(",       ")",      "-",    "=",      "!=",      "<",    "not",  "and",  "OR",
       "is null", "in (1,", "like", "escape", "between", "/**/", "\xE2", "true", "a > 0"});
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string text;
    for (auto left = 1 + random() % 6; left > 0; --left) {
      text += parts[random() % std::size(parts)];
      if (random() % 4 != 0) text += ' ';
    }
    const auto first = Selector::parse(text);
    if (!first) continue;
    ++accepted;
    const Selector second = must(Selector::parse(first->text()));
    ASSERT_EQ(second.text(), first->text()) << text;
    ASSERT_EQ(second.matches("paid", kProperties), first->matches("paid", kProperties)) << text;
  }
  EXPECT_GT(accepted, 500);
}

}  // namespace
}  // namespace spool
