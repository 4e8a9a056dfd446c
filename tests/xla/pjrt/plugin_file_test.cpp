#include "xla/pjrt/plugin_file.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/files.h"
#include "scoped_environment.h"
#include "support/files.h"
#include "support/plugins.h"
#include "xla/pjrt/surroundings.h"

namespace stridewise::xla {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using testing::ScopedEnvironment;
using testing::ScratchFolder;
using ::testing::ThrowsMessage;

// A machine on which nothing is installed but what the test puts there.
class FindPlugin : public ::testing::Test {
 protected:
  std::string at(std::string_view relative) const { return (machine_.path() / relative).string(); }

  fs::path install_libtpu(const std::string& packages) const {
    return machine_.write(packages + "/libtpu/libtpu.so", "");
  }

  fs::path install_python(const std::string& folder, const std::string& script) const {
    fs::path program = machine_.write(folder + "/python3", "#!/bin/sh\n" + script + "\n");
    fs::permissions(program, fs::perms::owner_all);
    return program;
  }

  static fs::path found_libtpu() { return find_plugin(Platform::tpu).value_or(PluginFile{}).path; }

  std::string real_path_ = environment_value("PATH");
  ScratchFolder machine_;
  ScopedEnvironment bare_{{{"HOME", at("home")},
                           {"PATH", at("bin")},
                           {"PYTHONPATH", {}},
                           {"VIRTUAL_ENV", {}},
                           {"CONDA_PREFIX", {}},
                           {"PYTHONUSERBASE", {}},
                           {"PYTHONNOUSERSITE", {}},
                           {"XDG_CACHE_HOME", {}},
                           {"STRIDEWISE_PLUGINS", {}},
                           {"TPU_LIBRARY_PATH", {}},
                           {"CUDA_HOME", {}}}};
};

TEST_F(FindPlugin, EachPlaceOutranksThoseAfterIt) {
  install_python("usr/bin", "echo " + at("usr/local"));
  change_environment({{"TPU_LIBRARY_PATH", at("named/libtpu/libtpu.so")},
                      {"PYTHONPATH", at("nothing") + "::" + at("my path")},
                      {"VIRTUAL_ENV", at("venv")},
                      {"CONDA_PREFIX", at("conda")},
                      {"PATH", at("usr/bin")}});
  for (const char* packages : {"home/.cache/stridewise/plugins", "home/.local/lib/python3.10/site-packages",
                               "usr/local/lib/python3.10/dist-packages", "conda/lib/python3.12/site-packages",
                               "venv/lib64/python3.13t/site-packages", "my path", "named"}) {
    const fs::path newest = install_libtpu(packages);
    EXPECT_EQ(fs::weakly_canonical(found_libtpu()), fs::canonical(newest));
  }
}

// As pyenv's shims do, the program on PATH starts a Python that lies elsewhere.
TEST_F(FindPlugin, AsksThePythonOnThePathForItsEnvironment) {
  change_environment({{"PATH", real_path_}});
  if (!find_program("python3")) GTEST_SKIP() << "there is no python3";
  ASSERT_EQ(run_child({"python3", "-m", "venv", "--without-pip", at("venv")}).status, 0);
  install_python("shims", "exec " + at("venv/bin/python3") + R"( "$@")");
  change_environment({{"PATH", at("shims")}});
  const fs::path own = install_libtpu("venv/lib/python3.9/site-packages");
  EXPECT_EQ(found_libtpu(), own);
}

TEST_F(FindPlugin, ABrokenPythonIsNamedAndTheOtherPlacesRemain) {
  const fs::path python = install_python("bin", "exit 127");
  const fs::path cached = install_libtpu("home/.cache/stridewise/plugins");
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(found_libtpu(), cached);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr(python.string()));
}

TEST_F(FindPlugin, TheSetUpFolderCanBeMoved) {
  change_environment({{"XDG_CACHE_HOME", at("cache")}});
  const fs::path cached = install_libtpu("cache/stridewise/plugins");
  const fs::path moved = install_libtpu("moved");
  EXPECT_EQ(found_libtpu(), cached);
  change_environment({{"STRIDEWISE_PLUGINS", at("moved")}});
  EXPECT_EQ(found_libtpu(), moved);
}

TEST_F(FindPlugin, NamesTheWheelAndPrefersTheNewerCuda) {
  change_environment({{"PYTHONPATH", at("site")}});
  for (const int major : {12, 13}) {
    machine_.write(fmt::format("site/jax_plugins/xla_cuda{}/xla_cuda_plugin.so", major), "");
    machine_.write(fmt::format("site/jax_cuda{}_pjrt-0.9.1.dist-info/METADATA", major), "");
    EXPECT_EQ(require_plugin(Platform::cuda).version, fmt::format("jax-cuda{}-pjrt 0.9.1", major));
  }
  install_libtpu("site");
  EXPECT_EQ(require_plugin(Platform::tpu).version, "");
  machine_.write("site/libtpu_nightly-0.1.dev20241002.dist-info/METADATA", "");
  EXPECT_EQ(require_plugin(Platform::tpu).version, "libtpu-nightly 0.1.dev20241002");
}

TEST_F(FindPlugin, AMissingOneGetsItsPipCommand) {
  for (const auto& [platform, command] : {std::pair{Platform::cpu, "pip install xla-cpu-pjrt"},
                                          {Platform::tpu, "pip install libtpu"},
                                          {Platform::cuda, "pip install jax-cuda13-pjrt"}}) {
    EXPECT_THAT([missing = platform] { require_plugin(missing); },
                ThrowsMessage<InputError>(HasSubstr(command)));
  }
}

TEST_F(FindPlugin, CudasDataComesFromItsWheelsBeforeAToolkit) {
  const PluginFile plugin{Platform::cuda, at("site/jax_plugins/xla_cuda12/xla_cuda_plugin.so")};
  change_environment({{"CUDA_HOME", at("toolkit")}});
  machine_.write("toolkit/nvvm/libdevice/libdevice.10.bc", "");
  machine_.write("site/nvidia/cu13/nvvm/libdevice/libdevice.10.bc", "");
  EXPECT_EQ(cuda_data_folder(plugin), at("toolkit"));
  machine_.write("site/nvidia/cuda_nvcc/nvvm/libdevice/libdevice.10.bc", "");
  EXPECT_EQ(cuda_data_folder(plugin), at("site/nvidia/cuda_nvcc"));
}

TEST(DescribePlugin, GoesByNameAndThenByContent) {
  SKIP_WITHOUT_PLUGIN(Platform::cpu);
  const ScratchFolder folder;
  const std::string plugin = read_bytes(testing::stand_in_plugin());
  EXPECT_EQ(describe_plugin(folder.write("libtpu.so", plugin)).platform, Platform::tpu);
  EXPECT_EQ(describe_plugin(folder.write("xla_cuda_plugin.so", plugin)).platform, Platform::cuda);
  EXPECT_EQ(describe_plugin(folder.write("other.so", plugin)).platform, Platform::cpu);

  std::string marked = plugin;
  marked.resize((8 << 20) - 10);  // across two of the pieces that are searched
  EXPECT_EQ(describe_plugin(folder.write("renamed", marked + "/tmp/libtpu_lockfile")).platform,
            Platform::tpu);
  EXPECT_THAT([&] { require_plugin(Platform::tpu, folder.path() / "other.so"); },
              ThrowsMessage<InputError>(HasSubstr("is a cpu plugin")));
}

TEST(DescribePlugin, RefusesWhatIsNoPlugin) {
  SKIP_WITHOUT_PLUGIN(Platform::cpu);
  const ScratchFolder folder;
  const std::string plugin = read_bytes(testing::stand_in_plugin());
  for (const fs::path& file :
       {folder.write("empty.so", ""), folder.write("libtpu.so", std::string(100, ' ') + "GetPjrtApi"),
        folder.write("cut.so", plugin.substr(0, plugin.size() / 2)), fs::path("/proc/self/exe")}) {
    EXPECT_THAT([&] { describe_plugin(file); }, ThrowsMessage<InputError>(HasSubstr("is not a PJRT plugin")))
        << file;
  }
  EXPECT_THAT([&] { describe_plugin(folder.path()); }, ThrowsMessage<InputError>(HasSubstr("is not a file")));
  EXPECT_THAT([&] { describe_plugin(folder.path() / "none.so"); },
              ThrowsMessage<InputError>(HasSubstr("does not exist")));
}

TEST(RealCompilerFiles, AreKnownUnderAnyName) {
  const ScratchFolder folder;
  for (const Platform platform : {Platform::cpu, Platform::cuda, Platform::tpu}) {
    SKIP_WITHOUT_PLUGIN(platform);
    const fs::path link = folder.path() / std::to_string(static_cast<int>(platform));
    fs::create_symlink(require_plugin(platform).path, link);
    EXPECT_EQ(describe_plugin(link).platform, platform);
  }
}

std::optional<Platform> accelerator_of(const std::map<std::string, std::string>& files) {
  const ScratchFolder root;
  for (const auto& [name, content] : files) root.write(name, content);
  return attached_accelerator(root.path());
}

TEST(AttachedAccelerator, ATpusVersionIsReadFromItsPciId) {
  const ScratchFolder root;
  EXPECT_EQ(attached_tpu_version(root.path()), "");
  root.write("sys/bus/pci/devices/0000:00:04.0/vendor", "0x1ae0\n");
  root.write("sys/bus/pci/devices/0000:00:04.0/device", "0x006f\n");
  EXPECT_EQ(attached_tpu_version(root.path()), "v6e");
}

TEST(AttachedAccelerator, IsReadFromDeviceFiles) {
  const auto pci = [](const char* vendor, const char* device) {
    return accelerator_of({{"sys/bus/pci/devices/0000:00:04.0/vendor", vendor},
                           {"sys/bus/pci/devices/0000:00:04.0/device", device}});
  };
  EXPECT_EQ(accelerator_of({}), std::nullopt);
  EXPECT_EQ(pci("0x1ae0\n", "0x006f\n"), Platform::tpu);
  EXPECT_EQ(pci("0x1ae0\n", "0x0042\n"), std::nullopt) << "a cloud machine's network card";
  EXPECT_EQ(pci("0x8086\n", "0x0062\n"), std::nullopt);
  EXPECT_EQ(pci("0x10de\n", "0x2330\n"), std::nullopt) << "a GPU that this container was not given";
  EXPECT_EQ(accelerator_of({{"dev/nvidiactl", ""}, {"dev/nvidia5", ""}}), Platform::cuda);
  EXPECT_EQ(accelerator_of({{"dev/nvidiactl", ""}, {"dev/nvidia-nvswitch0", ""}}), std::nullopt);
  EXPECT_EQ(accelerator_of({{"dev/dxg", ""}}), std::nullopt);
  EXPECT_EQ(accelerator_of({{"dev/dxg", ""}, {"usr/lib/wsl/lib/libcuda.so.1", ""}}), Platform::cuda);
}

}  // namespace
}  // namespace stridewise::xla
