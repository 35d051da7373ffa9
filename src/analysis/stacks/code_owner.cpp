#include "analysis/stacks/code_owner.hpp"

#include <algorithm>
#include <optional>

#include "base/text.hpp"

namespace opscope {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// torch.profiler cuts a path down to what follows an entry of sys.path, so there only its first word tells.
constexpr std::string_view kStandardModules =
    " _collections_abc _weakrefset abc argparse ast asyncio base64 codecs collections concurrent contextlib "
    "copy "
    "copyreg csv ctypes dataclasses datetime dis email encodings enum fnmatch functools genericpath glob "
    "gzip hashlib "
    "heapq http importlib inspect json linecache logging multiprocessing os pathlib pickle posixpath queue "
    "random re "
    "runpy selectors shutil signal socket ssl statistics string subprocess tarfile tempfile textwrap "
    "threading "
    "tokenize traceback types typing unittest urllib uuid warnings weakref zipfile ";
constexpr std::string_view kCommonPackages =
    " PIL accelerate apex datasets deepspeed diffusers einops flash_attn huggingface_hub jax lightning "
    "lightning_fabric megatron numpy pandas peft pytorch_lightning ray safetensors scipy sglang sklearn "
    "sympy "
    "tensorboard timm tokenizers torchaudio torchmetrics torchvision tqdm transformer_engine transformers "
    "triton "
    "vllm wandb ";
constexpr std::string_view kFrameworks =
    " cupy flax jax jaxlib keras mindspore onnxruntime optax paddle tensorflow triton ";
constexpr std::string_view kModelPartsOfPyTorch =
    " _compile _dynamo _functorch _inductor _ops amp autograd distributed functional fx jit nn optim ";

bool is_listed(std::string_view words, std::string_view path) {
  return words.find(concat(" ", path.substr(0, path.find_first_of("/.")), " ")) != kNowhere;
}

std::optional<std::string_view> path_in_packages(std::string_view file) {
  const size_t at = file.rfind("-packages/");
  const std::string_view before = file.substr(0, at);
  if (at == kNowhere || !(before.ends_with("site") || before.ends_with("dist"))) return std::nullopt;
  return file.substr(file.find('/', at) + 1);
}

std::optional<std::string_view> path_in_standard_library(std::string_view file) {
  for (const std::string_view folder : {"/lib/python3", "/lib64/python3"}) {
    if (const size_t at = file.rfind(folder); at != kNowhere)
      return file.substr(file.find('/', at + folder.size()) + 1);
  }
  return std::nullopt;
}

CodeOwner owner_of_package(std::string_view path) {
  return path.starts_with("torch/")     ? CodeOwner::pytorch
         : path.starts_with("opscope/") ? CodeOwner::opscope
                                        : CodeOwner::package;
}

// Code that has no file: a program that was typed or given with -c, a notebook's cell, or what a library
// made.
CodeOwner owner_of_text(std::string_view file, std::string_view function) {
  if (file.starts_with("<opscope")) return CodeOwner::opscope;
  if (file.starts_with("<eval_with_key>")) return CodeOwner::pytorch;
  const bool is_made = file.starts_with("<frozen ") || file.starts_with("<attrs ") ||
                       file.starts_with("<__array_function__") || function.starts_with("__create_fn__");
  return is_made ? CodeOwner::python : CodeOwner::own;
}

}  // namespace

CodeOwner owner_of(std::string_view file, std::string_view function) {
  if (file.empty()) return CodeOwner::python;
  if (file.starts_with('<')) return owner_of_text(file, function);
  for (const std::string_view ours : {"_opscope_hooks/", "/opscope/python/", "/python/opscope/"}) {
    if (file.find(ours) != kNowhere) return CodeOwner::opscope;
  }
  if (const auto path = path_in_packages(file)) return owner_of_package(*path);
  if (path_in_standard_library(file)) return CodeOwner::python;
  if (file.find("/torchinductor_") != kNowhere) return CodeOwner::pytorch;
  // A command that a package has installed, such as torchrun.
  const size_t name = file.rfind('/');
  if (name != kNowhere && file.substr(0, name).ends_with("/bin") && !file.ends_with(".py"))
    return CodeOwner::package;
  if (file.starts_with('/')) return CodeOwner::own;
  if (is_listed(kStandardModules, file)) return CodeOwner::python;
  return file.starts_with("torch/") || is_listed(kCommonPackages, file) ? owner_of_package(file)
                                                                        : CodeOwner::own;
}

std::string_view short_path(std::string_view file) {
  if (const auto path = path_in_packages(file)) return *path;
  if (const auto path = path_in_standard_library(file)) return *path;
  return file.starts_with('/') || file.find(":/") == 1 ? file.substr(file.rfind('/') + 1) : file;
}

bool begins_model_work(std::string_view file, std::string_view function, CodeOwner owner) {
  const std::string_view path = short_path(file);
  if (owner == CodeOwner::package) return is_listed(kFrameworks, path);
  if (owner != CodeOwner::pytorch) return owner == CodeOwner::opscope;
  if (!path.starts_with("torch/") || function.ends_with("backward")) return true;
  // The rest of that file is for walking, saving and moving a model.
  if (path == "torch/nn/modules/module.py")
    return function.find("call_impl") != kNowhere || function.ends_with("zero_grad");
  return is_listed(kModelPartsOfPyTorch, path.substr(path.find('/') + 1));
}

bool begins_saving(std::string_view file, std::string_view function, CodeOwner owner) {
  const std::string_view path = short_path(file);
  if (owner == CodeOwner::python) return path == "copy.py" || path == "pickle.py";
  if (owner == CodeOwner::package) return path.starts_with("safetensors/");
  return owner == CodeOwner::pytorch &&
         (path == "torch/serialization.py" || path.starts_with("torch/distributed/checkpoint/") ||
          path.starts_with("torch/utils/tensorboard/") || function.ends_with("state_dict"));
}

bool is_inner_expression(std::string_view function) {
  return function.ends_with("comp>") || function.ends_with("<genexpr>") || function.ends_with("<lambda>");
}

std::string_view outer_function(std::string_view function) {
  while (is_inner_expression(function) && function.rfind(".<locals>.") != kNowhere)
    function = function.substr(0, function.rfind(".<locals>."));
  return function;
}

}  // namespace opscope
