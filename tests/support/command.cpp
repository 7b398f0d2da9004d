#include "support/command.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

namespace tegula::test {
namespace {

std::string read_and_close(int descriptor) {
  std::string text(lseek(descriptor, 0, SEEK_END), '\0');
  text.resize(pread(descriptor, text.data(), text.size(), 0));
  close(descriptor);
  return text;
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << "status " << outcome.status << "\nout:\n"
                << outcome.out << "err:\n"
                << outcome.err;
}

Outcome run_command(std::vector<std::string> words, const char* out_file) {
  const int out = memfd_create("out", MFD_CLOEXEC);
  const int err = memfd_create("err", MFD_CLOEXEC);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);
  if (out_file != nullptr) {
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out_file, O_WRONLY, 0);
  }
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();

  pid_t child = 0;
  int status = 0;
  const bool exited =
      posix_spawnp(&child, pointers[0], &actions, nullptr, pointers.data(), environ) == 0 &&
      waitpid(child, &status, 0) == child && WIFEXITED(status);
  posix_spawn_file_actions_destroy(&actions);
  return {exited ? WEXITSTATUS(status) : -1, read_and_close(out), read_and_close(err)};
}

}  // namespace tegula::test
