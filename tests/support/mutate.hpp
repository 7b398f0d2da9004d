#pragma once

#include <random>
#include <string>
#include <string_view>

namespace tegula::test {

// `text` after a few random edits. `alphabet` holds the characters that its format cares about.
inline std::string mutated(std::string text, std::string_view alphabet, std::mt19937& random) {
  for (size_t edits = 1 + random() % 3; edits > 0 && !text.empty(); --edits) {
    const size_t at = random() % text.size();
    const size_t length = 1 + random() % 12;
    const char special = alphabet[random() % alphabet.size()];
    switch (random() % 8) {
      case 0:
        text[at] = static_cast<char>(random());
        break;
      case 1:
        text.erase(at, length);
        break;
      case 2:
        text.insert(at, text.substr(random() % text.size(), length));
        break;
      case 3:
        text.insert(at, length, special);
        break;
      case 4:
        text.resize(at);
        break;
      default:
        text[at] = special;
    }
  }
  return text;
}

}  // namespace tegula::test
