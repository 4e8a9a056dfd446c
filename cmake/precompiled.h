// What nearly every folder includes, parsed once for the whole build. Files still include what they use.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

// base/json.cpp compiles its members, so no other folder has to.
extern template class nlohmann::basic_json<nlohmann::ordered_map>;
