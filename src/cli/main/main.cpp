#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <string>
#include <vector>

#include "cli/command_line.h"

int main(int count, char** words) {
  std::signal(SIGXFSZ, SIG_IGN);  // a file past `ulimit -f` is then a failed write, which gets a message
  std::signal(SIGPIPE,
              [](int) {});  // likewise for a closed pipe. Unlike SIG_IGN, children do not inherit this
  // A closed stream's number would go to the next file opened, and notes would be written into that.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
  return stridewise::run_command_line(std::vector<std::string>(words + 1, words + count));
}
