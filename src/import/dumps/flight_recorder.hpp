#pragma once

#include "import/chrome/json_value.hpp"
#include "import/dumps/pickle.hpp"
#include "model/tables.hpp"

// One rank's dump of PyTorch's flight recorder. It has a rank only where its groups leave no choice.
namespace opscope::dumps {

Tables read_flight_recorder(pickle::Value dump);
Tables read_flight_recorder(chrome::JsonValue dump);

}  // namespace opscope::dumps
