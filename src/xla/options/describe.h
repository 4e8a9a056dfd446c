// The catalogue, a plan and findings, for people and as JSON.
#pragma once

#include <string>

#include "base/json.h"
#include "xla/options/referee.h"

namespace stridewise::xla {

/// Every flag and group.
std::string catalogue_text();
Json catalogue_json();

/// Each winning flag of a plan with its origin, what it replaced and its purpose. Every line is a shell
/// comment.
std::string origins_text(const SourcedFlags& planned, const Referee& referee);
Json origins_json(const SourcedFlags& planned);

Json finding_json(const Finding& finding);

}  // namespace stridewise::xla
