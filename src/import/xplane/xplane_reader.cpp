#include "import/xplane/xplane_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "import/input.hpp"
#include "import/input_ranks.hpp"
#include "import/text_match.hpp"
#include "import/xplane/device_planes.hpp"

namespace opscope {
namespace xplane {
namespace {

namespace fs = std::filesystem;

// Protocol Buffers can write no larger message.
constexpr size_t kMaxSpaceBytes = size_t{2} << 30;
constexpr size_t kMaxComplaints = 16;

bool holds_host_threads(std::string_view plane) {
  return plane == "Host Threads" || (plane.starts_with("/host:") && plane != "/host:metadata" &&
                                     plane != "/host:tfstreamz" && !plane.starts_with("/host:__"));
}

// The 3 of "/device:TPU:3 SparseCore 0".
std::optional<int32_t> device_number(std::string_view plane, std::string_view prefix) {
  if (!plane.starts_with(prefix)) return std::nullopt;
  plane.remove_prefix(prefix.size());
  return parse_integer<uint16_t>(plane.substr(0, plane.find(' ')));
}

void describe_device(const Plane& plane, int32_t device, TablesBuilder& builder) {
  std::vector<Device>& devices = builder.tables().devices;
  if (std::any_of(devices.begin(), devices.end(), [&](const Device& row) { return row.device == device; }))
    return;
  std::string name(plane.stats.text("device_type_string"));
  if (name.empty()) name = plane.stats.text("gpu_device_name");
  if (name.empty() && plane.stats.has("device_vendor"))
    name = fmt::format("{} GPU", plane.stats.text("device_vendor"));
  devices.push_back({device, builder.intern(name)});
}

void add_planes(const std::string& name, Space& space, TablesBuilder& builder) {
  HostPlanes host(space, builder);
  for (const Plane& plane : space.planes()) {
    if (holds_host_threads(plane.name)) host.add(plane);
  }
  host.finish();
  size_t others = 0;
  for (const Plane& plane : space.planes()) {
    const auto gpu = device_number(plane.name, "/device:GPU:");
    const auto tpu = device_number(plane.name, "/device:TPU:");
    if (gpu) add_gpu_plane(space, plane, *gpu, host, builder);
    if (tpu) add_tpu_plane(space, plane, *tpu, host, builder);
    if (gpu || tpu) {
      describe_device(plane, gpu ? *gpu : *tpu, builder);
      if (builder.tables().steps.empty()) add_device_steps(space, plane, builder);
    } else if (!plane.name.starts_with("/host:") && !holds_host_threads(plane.name) &&
               ++others <= kMaxComplaints) {
      builder.quality().note(fmt::format("{}: the plane \"{}\" is of no known kind and was passed over", name,
                                         to_valid_utf8(plane.name)));
    }
  }
}

void report_damage(const std::string& name, const Space& space, Quality& quality) {
  const Damage& damage = space.damage();
  quality.skip("malformed-event", damage.bad_events);
  quality.skip("bad-time", damage.untimed_events);
  if (damage.messages + damage.bad_events > 0) {
    quality.mark_incomplete(name + ": it is cut short or damaged; what could be decoded was read");
  }
  if (damage.unnamed_events > 0) {
    quality.mark_incomplete(fmt::format("{}: the names of {} events are lost", name, damage.unnamed_events));
  }
  for (size_t at = 0; at < std::min(space.complaints().size(), kMaxComplaints); ++at) {
    quality.note(fmt::format("{}: the profiler reported: {}", name, to_valid_utf8(space.complaints()[at])));
  }
}

Tables read_file(const fs::path& path, Progress& progress) {
  InputStream input(path, &progress);
  const std::string bytes = input.read_rest(kMaxSpaceBytes + 1);
  if (bytes.size() > kMaxSpaceBytes) {
    throw Error(path.string() + ": it is over the 2 GiB that an XPlane file can hold; profile fewer steps");
  }
  Tables tables = read_xplane(path.string(), bytes);
  if (!input.damage().empty()) tables.quality.mark_incomplete(input.damage());
  identify_worker(tables, path);
  return tables;
}

bool is_derived_trace(std::string_view head) {
  return trim(head).starts_with('{') && contains(head, "\"process_name\"") &&
         contains_any(head, {"/host:CPU", "/device:"});
}

}  // namespace
}  // namespace xplane

Tables read_xplane(const std::string& name, std::string_view bytes) {
  xplane::Space space(bytes);
  TablesBuilder builder("XLA (XPlane)");
  xplane::add_planes(name, space, builder);
  xplane::report_damage(name, space, builder.quality());
  Tables tables = std::move(builder).finish();
  if (tables.quality.events == 0) {
    throw Error(name +
                (tables.quality.complete
                     ? ": this XPlane file holds no timed events; profile while the program is at work"
                     : ": this XPlane file is cut short or damaged before its first event; copy it again"));
  }
  return tables;
}

std::vector<ReadJob> claim_xplane_files(std::vector<InputFile>& files) {
  const auto directory_of = [](const InputFile& file) {
    return absolute(file.path).lexically_normal().parent_path();
  };
  std::set<std::filesystem::path> directories;
  std::vector<ReadJob> jobs;
  std::erase_if(files, [&](const InputFile& file) {
    if (!xplane::begins_space(file.head)) return false;
    directories.insert(directory_of(file));
    ReadJob& job = jobs.emplace_back(ReadJob{file.path, file.stored_bytes});
    job.read = [path = file.path](Progress& progress) {
      std::vector<Tables> tables;
      tables.push_back(xplane::read_file(path, progress));
      return tables;
    };
    return true;
  });
  std::erase_if(files, [&](const InputFile& file) {
    return directories.contains(directory_of(file)) && xplane::is_derived_trace(file.head);
  });
  return jobs;
}

}  // namespace opscope
