#include <string>
#include <vector>

#include "cli/command_line.h"

int main(int count, char** words) {
  return stridewise::run_command_line(std::vector<std::string>(words + 1, words + count));
}
