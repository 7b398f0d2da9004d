// Results go to standard output, and progress to standard error.
#pragma once

#include <string_view>

namespace tegula::tools {

// One line of results, flushed so that it survives a crash.
void say(std::string_view line);

// One line for the person watching.
void note(std::string_view line);

// On a terminal, one line that is rewritten; elsewhere a line for each tenth.
void show_progress(std::string_view activity, size_t done, size_t total);

}  // namespace tegula::tools
