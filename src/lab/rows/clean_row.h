// Making a row from any writer fit to be kept and compared.
#pragma once

#include "lab/rows/row.h"

namespace stridewise {

/// Less the dimensions, and the keys of its config, that name a secret.
Row without_secrets(Row row);

/// The same, with its metrics under today's names.
Row clean_row(Row row);

}  // namespace stridewise
