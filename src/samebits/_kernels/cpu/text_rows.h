// The inner loop of the table reader: plain rows of decimals, each rounded to the nearest binary64.
// Any other line is declined, and _io/_rows.py decides what it is.
#pragma once

#include <algorithm>
#include <cfenv>
#include <charconv>
#include <cstdlib>
#include <string_view>
#include <utility>
#include <vector>

#include "cpu/float_mode.h"

class TextRows {
 public:
  // A space for the delimiter means any run of spaces and tabs. `cells` has a letter for each
  // column: N for a number, T for text and E for nothing.
  TextRows(std::string_view text, char delimiter, char decimal_mark, std::string_view cells)
      : delimiter_(delimiter), decimal_mark_(decimal_mark), cells_(cells) {
    const ScopedFloatMode mode;  // from_chars may multiply
    for (size_t line = 0, start = 0; start < text.size(); ++line) {
      const size_t stop = std::min(text.find('\n', start), text.size()), before = numbers.size();
      if (stop > start && !read_row(text.data() + start, text.data() + stop)) {
        numbers.resize(before);
        declined.emplace_back(line, before);
      }
      start = stop + 1;
    }
  }

  std::vector<double> numbers;                      // row after row
  std::vector<std::pair<size_t, size_t>> declined;  // a line's index, and the numbers ahead of it

 private:
  static constexpr size_t kMaxNumber = 64;  // characters

  bool is_padding(char c) const { return c == ' ' || (c == '\t' && delimiter_ != '\t'); }

  bool read_row(const char* at, const char* end) {
    const auto skip_padding = [&] {
      while (at != end && is_padding(*at)) ++at;
    };
    for (const char kind : cells_) {
      skip_padding();
      const bool is_quoted = at != end && *at == '"';
      const char* first = at += is_quoted;
      const char closer = is_quoted ? '"' : delimiter_;
      while (at != end && *at != closer && (is_quoted || *at != '\t')) ++at;
      const char* last = at;
      if (is_quoted && (at == end || *at++ != '"')) return false;
      while (last != first && last[-1] == ' ') --last;
      if (!read_cell(kind, std::string_view(first, last - first))) return false;
      if (delimiter_ != ' ') skip_padding();
      if (at != end && *at != delimiter_ && !is_padding(*at)) return false;
      at += at != end;
    }
    skip_padding();
    return at == end;
  }

  // Text that hides no comment, no number, and nothing that Python takes for a space.
  static bool is_plain_text(std::string_view cell) {
    if (cell.empty() || cell.find_first_of("#%!\"") != cell.npos || cell[0] == '/') return false;
    const auto first = cell.begin(), last = cell.end();
    if (std::any_of(first, last, [](char c) { return c < ' ' || c > '~'; })) return false;
    const bool is_date = std::count(first + 1, last, '-') > 1 || std::count(first, last, '.') > 1;
    return is_date || cell.find_first_not_of("0123456789+-.,eEdD") != cell.npos;
  }

  bool read_cell(char kind, std::string_view cell) {
    if (kind == 'E') return cell.empty();
    if (kind == 'T') return is_plain_text(cell);
    if (cell.size() > 1 && cell[0] == '+' && cell[1] != '-') cell.remove_prefix(1);
    if (cell.empty() || cell[0] == '+' || cell.size() >= kMaxNumber) return false;
    if (decimal_mark_ == '.' && read_number(cell)) return true;
    char plain[kMaxNumber];
    for (size_t k = 0; k < cell.size(); ++k) {
      const char c = cell[k];
      if (c == '.' && decimal_mark_ != '.') return false;  // it may mark thousands
      plain[k] = c == decimal_mark_ ? '.' : c == 'D' || c == 'd' ? 'e' : c;
    }
    return read_number(std::string_view(plain, cell.size()));
  }

  bool read_number(std::string_view cell) {
    double value;
#ifdef __cpp_lib_to_chars
    const auto [stop, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
    if (error != std::errc() || stop != cell.data() + cell.size()) return false;
#else
    // For libc++, and libstdc++ before 11. Under a locale with decimal commas this only declines.
    // glibc's strtod follows the x87 unit's rounding mode, which ScopedFloatMode leaves alone.
    if (std::fegetround() != FE_TONEAREST) return false;
    if (cell.find_first_not_of("0123456789+-.eE") != cell.npos) return false;
    char copy[kMaxNumber] = {}, *stop;
    cell.copy(copy, cell.size());
    value = std::strtod(copy, &stop);
    if (stop != copy + cell.size()) return false;
#endif
    numbers.push_back(value);
    return true;
  }

  char delimiter_, decimal_mark_;
  std::string_view cells_;
};
