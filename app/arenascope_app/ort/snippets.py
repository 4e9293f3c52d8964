"""The lines of Python and C++ that give a session the settings that the child gave it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from arenascope_app.ort.settings import CHOICES, CPU, CUDA, Settings

_CPP_TYPES = {
    **{f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "float32": "float",
    "float64": "double",
    "bool": "bool",
    "float16": "Ort::Float16_t",
}
_CPP_SETTERS = {
    "graph_optimization_level": "SetGraphOptimizationLevel",
    "execution_mode": "SetExecutionMode",
    "intra_op_num_threads": "SetIntraOpNumThreads",
    "inter_op_num_threads": "SetInterOpNumThreads",
}
_CPP_SWITCHES = {"enable_mem_pattern": "MemPattern", "enable_cpu_mem_arena": "CpuMemArena"}
_PYTHON_ENUMS = {"graph_optimization_level": "GraphOptimizationLevel", "execution_mode": "ExecutionMode"}
_PYTHON_MEMORY = (
    'ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)'
)
_CPP_BEFORE_INPUTS = """\
  Ort::AllocatorWithDefaultOptions heap;
  std::vector<const char*> inputs, outputs;
  std::vector<Ort::Value> values;
  auto add = [&](const char* name, std::vector<int64_t> shape, auto fill) {
    auto value = Ort::Value::CreateTensor<decltype(fill)>(heap, shape.data(), shape.size());
    size_t count = value.GetTensorTypeAndShapeInfo().GetElementCount();
    std::fill_n(value.template GetTensorMutableData<decltype(fill)>(), count, fill);
    inputs.push_back(name);
    values.push_back(std::move(value));
  };"""
_CPP_AFTER_INPUTS = """\
  auto names = session.GetOutputNames();
  for (auto& name : names) outputs.push_back(name.c_str());
  session.Run(run_options, inputs.data(), values.data(), values.size(), outputs.data(), outputs.size());
}"""
_SHARED = "Once in a process: every session that opts in shares this arena."
_WARM_UP = "The heaviest request first, so that the others fit into what it leaves."


@dataclass(frozen=True, slots=True)
class FilledInput:
    """An input of a warm-up run, which one line can make."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    fill: int

    @classmethod
    def like(cls, name: str, array: NDArray[Any]) -> Self | None:
        """Masks and lengths keep their one value, and all else is zeros. None for an unusual type."""
        if str(array.dtype) not in _CPP_TYPES:
            return None
        is_uniform = array.dtype.kind in "iub" and array.size and array.min() == array.max()
        return cls(name, str(array.dtype), array.shape, int(array.max()) if is_uniform else 0)

    def array(self) -> NDArray[Any]:
        return np.full(self.shape, self.fill, self.dtype)


def python_lines(path: str, settings: Settings, warm_up: Sequence[FilledInput] = ()) -> str:
    """They define `session`, and `run_options` where runs need any."""
    return "\n".join(_python(path, settings, warm_up)) + "\n"


def cpp_lines(path: str, settings: Settings, warm_up: Sequence[FilledInput] = ()) -> str:
    """Statements for a file that includes onnxruntime_cxx_api.h. They define `session` and `run_options`."""
    return "\n".join(_cpp(path, settings, warm_up)) + "\n"


def _choice(name: str, number: int) -> str:
    return next(word for word, value in CHOICES[name].items() if value == number)


def _python(path: str, settings: Settings, warm_up: Sequence[FilledInput]) -> Iterator[str]:
    if warm_up:
        yield "import numpy as np"
    yield "import onnxruntime as ort\n"
    if settings.arena:
        yield f"# {_SHARED}"
        yield "ort.create_and_register_allocator("
        yield f"    {_PYTHON_MEMORY},"
        yield "    ort.OrtArenaCfg({"
        yield from (f'        "{key}": {value},' for key, value in settings.arena.items())
        yield "    }),\n)"
    yield "options = ort.SessionOptions()"
    for name, value in settings.session.items():
        written = f"ort.{_PYTHON_ENUMS[name]}.{_choice(name, value)}" if name in _PYTHON_ENUMS else value
        yield f"options.{name} = {written}"
    for key, text in settings.config.items():
        yield f"options.add_session_config_entry({_literal(key)}, {_literal(text)})"
    provider = _literal(settings.provider)
    if settings.provider_options:
        pairs = (f"{_literal(key)}: {_literal(text)}" for key, text in settings.provider_options.items())
        yield f"provider_options = {{{', '.join(pairs)}}}"
        provider = f"({provider}, provider_options)"
    yield f"session = ort.InferenceSession({_literal(path)}, options, providers=[{provider}])"
    if settings.run:
        yield "run_options = ort.RunOptions()  # pass it to every session.run"
        yield from (
            f"run_options.add_run_config_entry({_literal(k)}, {_literal(v)})" for k, v in settings.run.items()
        )
    if warm_up:
        yield f"# {_WARM_UP}"
        yield "session.run(None, {"
        for each in warm_up:
            yield f'    {_literal(each.name)}: np.full({each.shape}, {each.fill}, "{each.dtype}"),'
        yield "})"


def _cpp(path: str, settings: Settings, warm_up: Sequence[FilledInput]) -> Iterator[str]:
    assert settings.provider in (CPU, CUDA)
    yield "Ort::Env env;"
    if settings.arena:
        yield f"// {_SHARED}"
        yield "Ort::ArenaCfg arena(std::unordered_map<std::string, size_t>{"
        yield from (f'    {{"{key}", {value}}},' for key, value in settings.arena.items())
        yield "});"
        yield "auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);"
        yield "env.CreateAndRegisterAllocator(memory, arena);"
    yield "Ort::SessionOptions options;"
    for name, value in settings.session.items():
        if name in _CPP_SWITCHES:
            yield f"options.{'Enable' if value else 'Disable'}{_CPP_SWITCHES[name]}();"
        else:
            yield f"options.{_CPP_SETTERS[name]}({_choice(name, value) if name in CHOICES else value});"
    for key, text in settings.config.items():
        yield f"options.AddConfigEntry({_literal(key)}, {_literal(text)});"
    if settings.provider == CUDA:
        yield "Ort::CUDAProviderOptions cuda;"
        if settings.provider_options:
            pairs = (
                f"{{{_literal(key)}, {_literal(text)}}}" for key, text in settings.provider_options.items()
            )
            yield f"cuda.Update({{{', '.join(pairs)}}});"
        yield "options.AppendExecutionProvider_CUDA_V2(*cuda);"
    yield f"Ort::Session session(env, ORT_TSTR({_literal(path)}), options);"
    yield "Ort::RunOptions run_options;" + ("  // pass it to every session.Run" if settings.run else "")
    yield from (f"run_options.AddConfigEntry({_literal(k)}, {_literal(v)});" for k, v in settings.run.items())
    if warm_up:
        yield f"{{  // {_WARM_UP}"
        yield _CPP_BEFORE_INPUTS
        for each in warm_up:
            fill = f"{_CPP_TYPES[each.dtype]}({each.fill or ''})"
            yield f"  add({_literal(each.name)}, {{{', '.join(map(str, each.shape))}}}, {fill});"
        yield _CPP_AFTER_INPUTS


def _literal(text: str) -> str:
    """A string that both languages read back as `text`, whatever a model's names hold."""

    def escaped(letter: str) -> str:
        if letter in '"\\':
            return "\\" + letter
        if ord(letter) > 0x9F:
            return letter if letter.isprintable() else f"\\U{ord(letter):08x}"
        return letter if letter.isprintable() else f"\\{ord(letter):03o}"

    return f'"{"".join(map(escaped, text))}"'
