"""Calls a kernel file's Python reference. The command runs this text with `python -c`.

The one argument is a request in JSON. Descriptor 3 is a file that holds the inputs, four bytes a
value, one after another; the outputs replace them, as float64.
"""

import inspect
import json
import runpy
import sys
import traceback
from pathlib import Path

try:
    import numpy
except ImportError:
    sys.exit(f"{sys.executable} has no NumPy; install it, or name another Python with --python")


def call(request, known):
    sys.path.insert(0, str(Path(request["script"]).resolve().parent))
    name = request["function"]
    function = runpy.run_path(request["script"]).get(name)
    if not callable(function):
        sys.exit(f"{request['script']} has no function {name}")
    arguments = {}
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind == parameter.VAR_KEYWORD:
            arguments.update(known)
        elif parameter.name in known:
            arguments[parameter.name] = known[parameter.name]
        elif parameter.default is parameter.empty:
            sys.exit(f"{name} asks for '{parameter.name}', but there are only {', '.join(known)}")
    return function(**arguments)


def as_array(result, name, shape):
    if hasattr(result, "detach"):  # PyTorch, whose bfloat16 NumPy does not have
        result = result.detach().cpu().double().numpy()
    array = numpy.asarray(result, dtype=numpy.float64)
    if [size for size in array.shape if size != 1] != [size for size in shape if size != 1]:
        sys.exit(f"{name} has the shape {shape}, but the reference gave {list(array.shape)}")
    if not numpy.isfinite(array).all():
        sys.exit(f"the reference gave {name} values that are not finite")
    return array


def main():
    request = json.loads(sys.argv[1])
    known, outputs = request["values"], request["outputs"]
    with open(3, "r+b") as exchange:
        for name, shape, dtype in request["inputs"]:
            data = exchange.read(4 * int(numpy.prod(shape)))
            known[name] = numpy.frombuffer(data, dtype).reshape(shape).copy()
        try:
            results = call(request, known)
        except Exception as error:
            frames = error.__traceback__.tb_next.tb_next  # from the user's own code on
            traceback.print_exception(type(error), error, frames)
            sys.exit(1)
        if isinstance(results, dict):
            results = tuple(results[name] for name, _, _ in outputs if name in results)
        elif not isinstance(results, tuple) and not (isinstance(results, list) and outputs[1:]):
            results = () if results is None else (results,)
        if len(results) != len(outputs):
            sys.exit(f"the file has {len(outputs)} outputs, but the reference gave {len(results)}")
        exchange.seek(0)
        for index, (name, shape, _) in enumerate(outputs):
            exchange.write(as_array(results[index], name, shape).tobytes())
        exchange.truncate()


main()
