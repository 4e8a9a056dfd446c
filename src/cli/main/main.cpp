#include <csignal>
#include <string>
#include <vector>

#include "cli/command_line.h"

int main(int count, char** words) {
  std::signal(SIGXFSZ, SIG_IGN);  // a file past `ulimit -f` is then a failed write, which gets a message
  return stridewise::run_command_line(std::vector<std::string>(words + 1, words + count));
}
