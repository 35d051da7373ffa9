#pragma once

#include "import/xplane/host_planes.hpp"
#include "import/xplane/xspace.hpp"
#include "model/builder.hpp"

namespace opscope::xplane {

// Each makes tasks from the one kind of line that records a device's work. The other lines are views that the
// profiler derives from it.
void add_gpu_plane(Space& space, const Plane& plane, int32_t device, const HostPlanes& host,
                   TablesBuilder& builder);
void add_tpu_plane(Space& space, const Plane& plane, int32_t device, const HostPlanes& host,
                   TablesBuilder& builder);

// Makes steps from the device's own line of them, if it has one.
void add_device_steps(Space& space, const Plane& plane, TablesBuilder& builder);

}  // namespace opscope::xplane
