"""A fake of TensorRT's execution that accepts only what the real classes' signatures do."""

import re
from unittest.mock import NonCallableMock

from support.fake_cuda import create_cpu_kernel

SCRATCH_BYTES = 12_345
_TYPE_CHECKS = {
    "str": lambda value: isinstance(value, str),
    "tuple": lambda value: isinstance(value, tuple),
    "SupportsInt": lambda value: hasattr(value, "__int__"),
    "Buffer": lambda value: isinstance(value, bytes | memoryview),
    "nvinfer1": lambda value: value.__class__.__name__ == "IRuntimeCache",
}


def _matches_overload(arguments, overload):
    parameters = re.findall(r", \w+: ([\w.]+)[\w:]*( = )?", overload)
    type_names = [type_name.split(".")[-1] for type_name, _ in parameters]
    required_count = sum(not default for _, default in parameters)
    return required_count <= len(arguments) <= len(type_names) and all(
        _TYPE_CHECKS[name](value) if name in _TYPE_CHECKS else value.__class__.__name__ == name
        for value, name in zip(arguments, type_names, strict=False)
    )


def create_fake(real_class, **members):
    """Return an object with the attributes of `real_class`, whose methods check their arguments."""

    def check_arguments(name, function):
        overloads = re.findall(r"\(self: .*\) ->", getattr(real_class, name).__doc__)

        def method(*arguments):
            if not any(_matches_overload(arguments, overload) for overload in overloads):
                raise TypeError(f"{real_class.__name__}.{name} does not take {arguments}")
            return function(*arguments)

        return method

    checked = {n: check_arguments(n, m) if callable(m) else m for n, m in members.items()}
    return NonCallableMock(spec_set=real_class, **checked)


def create_fake_engine(rtx, fake_cuda, graph):
    """It counts a "compile" call for each shape that is missing from its runtime cache."""
    run_kernel = create_cpu_kernel(graph)
    compiled_shapes, strategies = set(), []

    def load_cache(data):
        compiled_shapes.update(data.decode().splitlines())
        return True

    def create_context(config):
        assert strategies == [rtx.ExecutionContextAllocationStrategy.USER_MANAGED]
        shapes, addresses, scratch = {}, {}, {}

        def execute(stream):
            assert list(scratch.values()) == [SCRATCH_BYTES]
            fake_cuda.calls["compile"] += str(shapes) not in compiled_shapes
            compiled_shapes.add(str(shapes))
            fake_cuda.enqueue(stream, lambda: run_kernel(shapes, addresses))
            return True

        return create_fake(
            rtx.IExecutionContext,
            set_device_memory=scratch.setdefault,
            set_input_shape=shapes.setdefault,
            set_tensor_address=addresses.setdefault,
            is_stream_capturable=lambda stream: True,
            execute_async_v3=execute,
        )

    cache = create_fake(
        rtx.IRuntimeCache,
        serialize=lambda: "\n".join(sorted(compiled_shapes)).encode(),
        deserialize=load_cache,
    )
    config = create_fake(
        rtx.IRuntimeConfig,
        set_execution_context_allocation_strategy=strategies.append,
        create_runtime_cache=lambda: cache,
        set_runtime_cache=lambda cache: True,
    )
    return create_fake(
        rtx.ICudaEngine,
        device_memory_size_v2=SCRATCH_BYTES,
        create_runtime_config=lambda: config,
        create_execution_context=create_context,
    )
